"""A review as Markdown for a forge. What a model or a branch wrote stays text: it can mention and load nothing."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import accumulate

from agentd.evidence import PASSES, remarks
from agentd.protocol import Finding, Review, ReviewReport
from agentd.secrets import MASK_PREFIX
from agentd.suggestion import suggested_lines
from agentd.terminal import counted, one_line, visible

_MAX_CHARS = 60_000  # GitHub refuses a comment of over 65,536.
_MAX_PROSE_CHARS = 10_000
_MAX_CODE_CHARS = 7_000
_LISTED = 50

_FENCED = re.compile(r"^```[^\n]*\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
# Forges make mentions and links from rendered text, so no escape stops them. They leave only code alone.
_ACTIVE_WORD = r"(?<![^\s`])[^\s`]*?(?:@|://|www\.|[#!]\d|GH-\d)[^\s`]*"
_AS_CODE = re.compile(rf"((?:`[^`]+`|{_ACTIVE_WORD})+)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*_\[\]<>&#|~$]|^[-+=/]")


def summary(report: ReviewReport, commented: Collection[str] = ()) -> str:
    """Return the whole report. A finding whose id is in `commented` has a comment of its own, and gets one line."""
    review = report.review
    parts = [f"### agentd: {_verdict(report)}", *_what_was_read(report), *map(text, review.notes)]
    parts += _bullets("Commented in the diff:", [headline(found) for found in review.findings if found.id in commented])
    parts += (f"---\n\n{details(finding, report)}" for finding in review.findings if finding.id not in commented)
    parts += _bullets("Dismissed:", [_with_reason(finding) for finding in review.dismissed])
    parts += _bullets("Set aside by a second agent:", [_with_reason(finding) for finding in review.refuted])
    return _joined(parts)


def details(finding: Finding, report: ReviewReport, *, as_suggestion: bool = False) -> str:
    """Return one finding in full. `as_suggestion` says that the comment is on exactly the finding's lines."""
    parts = [headline(finding) + (" (blocks)" if finding.id in report.blocking else "")]
    for position, part in enumerate(_FENCED.split(finding.explanation[:_MAX_PROSE_CHARS])):
        parts += [_block(part)] if position % 2 else map(text, part.split("\n\n"))
    parts += map(text, remarks(finding))
    parts += (text(disagreement.summary) for disagreement in finding.disagreements)
    if as_suggestion and (replacement := _replacement(finding)) is not None:
        parts.append(_block(replacement, "suggestion"))
    elif finding.suggestion is not None:
        has_code = finding.suggestion.strip()
        parts.append(f"Suggested:\n\n{_block(finding.suggestion)}" if has_code else "Suggested: remove these lines.")
    if proof := finding.proof:
        parts.append(f"This fails on the change, and {PASSES[proof.passes]}: {_code(proof.command)}")
        parts.append(_block(proof.output[-2000:]))
    parts.append(f'If it is wrong, review the branch and run `agentd dismiss {finding.id} --reason "..." --share`.')
    return _joined(parts)


def headline(finding: Finding) -> str:
    return f"**{finding.severity.capitalize()}:** {text(finding.title)} at {_code(f'{finding.path}:{finding.line}')}"


def text(untrusted: str) -> str:
    """Return text as one paragraph with no markup but its own spans of code."""
    pieces = _AS_CODE.split(" ".join(visible(untrusted[:_MAX_PROSE_CHARS]).split()))
    return "".join(
        _code(piece.replace("`", "")) if position % 2 else _MARKUP.sub(r"\\\g<0>", piece).replace("`", "&#96;")
        for position, piece in enumerate(pieces)
    )


def _verdict(report: ReviewReport) -> str:
    review = report.review
    found = f"{counted(len(review.findings), 'finding')}, {len(report.blocking) or 'none'} blocking"
    if review.status == "incomplete":
        return f"the review is incomplete, with {found} so far" if review.findings else "the review is incomplete"
    if not review.findings:
        found = "no findings" if review.coverage else "nothing to review"
    return f"{found} from the built-in checks" if review.depth == "checks" and review.coverage else found


def _what_was_read(report: ReviewReport) -> Iterator[str]:
    review = report.review
    if review.reason:
        yield f"**Not reviewed:** {text(review.reason)}. {text(review.hint or '')}".rstrip()
    yield f"The review was of {text(report.extent)}. {_share_read(review) if review.coverage else ''}".rstrip()
    missed = [
        f"{_code(file.path)}: {text(file.why or ('read in part' if file.read == 'partial' else 'not reached'))}"
        for file in sorted(review.coverage, key=lambda file: file.read == "skipped")
        if file.read != "full" and (file.why or review.depth != "checks")
    ]
    yield from _bullets("Not read:", missed)


def _share_read(review: Review) -> str:
    if review.depth == "checks":
        return "Only the built-in checks ran; no model read the change."
    read = sum(file.read == "full" for file in review.coverage)
    return f"A model read {read:,} of {counted(len(review.coverage), 'changed file')}."


def _with_reason(finding: Finding) -> str:
    return f"{headline(finding)}. {text(finding.reason or '')}".rstrip()


def _replacement(finding: Finding) -> str | None:
    """Return the lines that a click would commit, or None if the suggestion was made without the exact text."""
    if finding.suggestion is None or finding.quote.count("\n") != finding.end_line - finding.line:
        return None
    new = suggested_lines(finding.suggestion, finding.quote)
    is_exact = visible(new) == new and "\ufffd" not in new and MASK_PREFIX not in new
    return new if is_exact and len(new) <= _MAX_CODE_CHARS else None


def _bullets(heading: str, rows: list[str]) -> list[str]:
    more = [f"and {len(rows) - _LISTED:,} more"] if len(rows) > _LISTED else []
    return [f"**{heading}**\n\n" + "\n".join(f"- {row}" for row in (*rows[:_LISTED], *more))] if rows else []


def _joined(parts: list[str]) -> str:
    """Leave out whole parts if there are too many, since a cut could end a block of code and set its text loose."""
    parts = [part for part in parts if part]
    ends = accumulate(len(part) + 2 for part in parts)
    kept = [part for part, end in zip(parts, ends, strict=True) if end <= _MAX_CHARS]
    if len(kept) < len(parts):
        kept.append("**The rest does not fit here.** `agentd review --format json` has all of it.")
    return "\n\n".join(kept)


def _code(content: str) -> str:
    content = one_line(content)
    fence = _fence(content, 1)
    return f"{fence} {content} {fence}" if "`" in content else f"`{content}`"


def _block(content: str, language: str = "") -> str:
    fence, lines = _fence(content, 3), [visible(content)] if content else []
    return "\n".join([fence + language, *lines, fence])


def _fence(content: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall(r"`+", content))])
