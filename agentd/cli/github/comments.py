"""Bring a pull request's comments into line with a review, without repeating any."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from github import GithubException
from github.IssueComment import IssueComment
from github.PullRequest import ReviewComment
from github.PullRequestComment import PullRequestComment

from agentd import terminal
from agentd.cli import markdown
from agentd.cli.github.pull_request import Forbidden, PullRequest, with_retries
from agentd.hashing import digest
from agentd.protocol import Finding, ReviewReport

_MAX_INLINE = 50
_SUMMARY_MARK = "<!-- agentd:summary -->"
_FINDING_MARK = re.compile(r"<!-- agentd:finding (?P<rule>[\w-]+) (?P<code>\w+) -->\n")
_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_GONE = "**No longer reported.**"
_DISMISSED = "**Dismissed.**"


def post(pull: PullRequest, report: ReviewReport) -> None:
    """Publish a review, and say what became of it. A fork's read-only token is no failure."""
    if not pull.is_all_after(report.review.base):
        notes = ["This review left out earlier commits of the pull request.", *report.review.notes]
        report = report.model_copy(update={"review": report.review.model_copy(update={"notes": notes})})
    if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(job_summary, "a", encoding="utf-8") as file:
            file.write(f"{markdown.summary(report)}\n")
    try:
        terminal.say(with_retries(lambda: _Publication(pull, report).publish()))
    except Forbidden:
        if not pull.is_from_fork:
            raise
        where = " The review is in the job's summary." if job_summary else ""
        terminal.say(f"nothing was posted, as the token of a pull request from a fork is read-only.{where}")


@dataclass(frozen=True, eq=False)
class _Posted:
    """A comment that an earlier run made in the diff."""

    comment: PullRequestComment
    mark: re.Match[str]
    lines: range
    """Where GitHub shows it now. This is empty once those lines have been edited."""

    @property
    def text(self) -> str:
        return self.comment.body[self.mark.end() :]

    @property
    def is_closed(self) -> bool:
        return self.text.startswith((_GONE, _DISMISSED))

    def has_title_of(self, finding: Finding) -> bool:
        return markdown.text(finding.title) in self.text

    def is_about(self, finding: Finding) -> bool:
        """A model may word a finding differently each time, so its place or its code is enough."""
        if (self.comment.path, self.mark["rule"]) != (finding.path, finding.rule):
            return False
        is_familiar = self.mark["code"] == _code_digest(finding) or self.has_title_of(finding)
        if not self.lines:
            return is_familiar
        is_on_its_lines = self.lines.start <= finding.end_line and finding.line < self.lines.stop
        return is_on_its_lines and (is_familiar or not self.is_closed)


class _Publication:
    def __init__(self, pull: PullRequest, report: ReviewReport) -> None:
        self._pull, self._report = pull, report
        self._api = pull.repository.get_pull(pull.number)

    def publish(self) -> str:
        """Return a sentence on what was done."""
        review, number = self._report.review, self._pull.number
        if self._api.head.sha != review.head:
            return f"nothing was posted, as pull request {number} has a newer commit than {review.head[:7]}."
        earlier, commented = self._posted(), set()
        paired = _paired(earlier, [*review.findings, *review.dismissed])
        for finding in review.findings:
            if posted := paired.get(finding.id):
                _edit(posted.comment, self._body(finding, posted.lines))
                if posted.lines:  # GitHub folds an outdated comment away, so the summary must have it in full.
                    commented.add(finding.id)
        commented |= self._comment_on([new for new in review.findings[:_MAX_INLINE] if new.id not in paired])
        for finding in review.dismissed:
            if posted := paired.get(finding.id):
                reason = markdown.text(finding.reason or "")
                _edit(posted.comment, f"{posted.mark[0]}{_DISMISSED} {reason}\n\n{markdown.headline(finding)}")
        for posted in earlier:
            if posted not in paired.values() and not posted.is_closed and self._would_have_seen(posted):
                headline = posted.text.partition("\n")[0].removesuffix(" (blocks)")
                _edit(posted.comment, f"{posted.mark[0]}{_GONE}\n\n{headline}")
        self._summarise(f"{_SUMMARY_MARK}\n{markdown.summary(self._report, commented)}")
        return f"pull request {number} has the summary and {terminal.counted(len(commented), 'comment')} in its diff."

    def _posted(self) -> list[_Posted]:
        return [
            _Posted(comment, mark, _lines_of(comment))
            for comment in self._api.get_review_comments()
            if (mark := _FINDING_MARK.match(comment.body)) and self._is_ours(comment)
        ]

    def _comment_on(self, findings: list[Finding]) -> set[str]:
        """Make one review, so that people are notified once. Return the ids of the findings that it could place."""
        hunks = {file.filename: list(_hunks(file.patch or "")) for file in (self._api.get_files() if findings else ())}
        comments: dict[str, ReviewComment] = {}
        for finding in findings:
            if lines := _within_diff(finding, hunks.get(finding.path, ())):
                comment = ReviewComment(
                    path=finding.path, line=lines[-1], side="RIGHT", body=self._body(finding, lines)
                )
                if len(lines) > 1:
                    comment["start_line"], comment["start_side"] = lines.start, "RIGHT"
                comments[finding.id] = comment
        if not comments:
            return set()
        try:
            self._api.create_review(
                self._pull.repository.get_commit(self._pull.head),
                body=f"agentd has {terminal.counted(len(comments), 'new comment')}.",
                event="COMMENT",
                comments=list(comments.values()),
            )
        except GithubException as error:
            if error.status != 422:
                raise
            terminal.say("GitHub refused the places of the new comments, so the summary has those findings in full.")
            return set()
        return set(comments)

    def _would_have_seen(self, posted: _Posted) -> bool:
        """Tell whether this review's silence about a comment's finding means anything."""
        review = self._report.review
        if review.status == "incomplete" or not self._pull.is_all_after(review.base):
            return False
        is_unread = any(file.path == posted.comment.path and file.read != "full" for file in review.coverage)
        return posted.mark["rule"] != "review" or not (is_unread or review.depth == "checks")

    def _summarise(self, body: str) -> None:
        for comment in self._api.get_issue_comments():
            if comment.body.startswith(_SUMMARY_MARK) and self._is_ours(comment):
                _edit(comment, body)
                return
        self._api.create_issue_comment(body)

    def _body(self, finding: Finding, lines: range) -> str:
        is_exact = lines == range(finding.line, finding.end_line + 1)
        mark = f"<!-- agentd:finding {finding.rule} {_code_digest(finding)} -->"
        return f"{mark}\n{markdown.details(finding, self._report, as_suggestion=is_exact)}"

    def _is_ours(self, comment: IssueComment | PullRequestComment) -> bool:
        """Anyone can write the mark, and could rewrite a report that was put into their comment."""
        if comment.user is None:  # The account has been deleted.
            return False
        return comment.user.login == self._login if self._login else comment.user.type == "Bot"

    @cached_property
    def _login(self) -> str | None:
        """The token's user. A workflow's or an app's token has none, and may not ask."""
        try:
            return self._pull.client.get_user().login
        except GithubException as error:
            if error.status != 403 or "rate limit" in str(error).lower():
                raise
            return None


def _paired(earlier: list[_Posted], findings: list[Finding]) -> dict[str, _Posted]:
    """Return the comment of each finding that has one, by the finding's id. The surest pairs are made first."""
    candidates = [(finding, posted) for finding in findings for posted in earlier if posted.is_about(finding)]
    candidates.sort(key=lambda pair: (not pair[1].lines, not pair[1].has_title_of(pair[0])))
    paired: dict[str, _Posted] = {}
    for finding, posted in candidates:
        if posted not in paired.values():
            paired.setdefault(finding.id, posted)
    return paired


def _edit(comment: IssueComment | PullRequestComment, body: str) -> None:
    if comment.body.strip() != body.strip():
        comment.edit(body)


def _lines_of(comment: PullRequestComment) -> range:
    return range(comment.start_line or comment.line, comment.line + 1) if comment.line else range(0)


def _code_digest(finding: Finding) -> str:
    return digest(finding.quote.split())[:12]


def _hunks(patch: str) -> Iterable[range]:
    return (range(int(start), int(start) + int(count or 1)) for start, count in _HUNK.findall(patch))


def _within_diff(finding: Finding, hunks: Iterable[range]) -> range | None:
    """Return those of a finding's lines that GitHub accepts for a comment, which must all be in one hunk."""
    overlaps = (range(max(hunk.start, finding.line), min(hunk.stop, finding.end_line + 1)) for hunk in hunks)
    return next(filter(None, overlaps), None)
