"""The commit message of a proposal: the one that its agent wrote, or else one made from its findings and its diff."""

from __future__ import annotations

import asyncio
import re
import textwrap
from collections.abc import Sequence

from agentd.codebase.source import Source
from agentd.git.diff import MAX_FILE_BYTES, FileDiff, diff_trees
from agentd.git.repository import Repository
from agentd.jobs.state import DaemonState
from agentd.proposals.proposals import about_the_task
from agentd.protocol import Finding, Proposal
from agentd.terminal import counted, one_line, visible

_COLUMNS = 72
_REQUEST_CHARS = 400
_NAMED = 4
_MESSAGE = re.compile(r"^<commit-message>(.*?)</commit-message>\s*\Z", re.DOTALL | re.MULTILINE)


def split_reply(reply: str) -> tuple[str, str]:
    """Return an agent's last reply without the commit message at its end, and that message, which may be empty."""
    found = _MESSAGE.search(reply)
    return (reply[: found.start()].strip(), found[1].strip()) if found else (reply, "")


async def default_message(daemon: DaemonState, proposal: Proposal, *, is_part: bool = False) -> str:
    """Return the commit message. A part gets only its subject, since the body describes changes that it lacks."""
    fixed = (daemon.store.known(name) for name, verdict in proposal.fixes.items() if verdict != "remains")
    findings = [tracked.finding for tracked in fixed if tracked]
    message = await asyncio.to_thread(commit_message, daemon.repository, proposal, findings)
    return message.partition("\n")[0] + "\n\nThis commit is one part of that change." if is_part else message


def commit_message(repository: Repository, proposal: Proposal, findings: Sequence[Finding]) -> str:
    if written := proposal.commit_messages.get(proposal.head):
        subject, *body = map(visible, written.splitlines())
        return "\n\n".join([subject, "\n".join(body).strip()])
    files = diff_trees(repository, proposal.base, proposal.head)
    changes = [_describe(repository, file) for file in files[:_NAMED]]
    changes += [f"change {counted(len(files) - _NAMED, 'more file')}"] if len(files) > _NAMED else []
    asked = about_the_task(proposal.requests)
    requests = [textwrap.shorten(request, _REQUEST_CHARS, placeholder="...") for request in asked]
    paths = sorted({finding.path for finding in findings})
    if len(findings) == 1:
        title = findings[0].title.rstrip(".")
        title = title[0].lower() + title[1:] if title.partition(" ")[0].istitle() else title
        subjects = [f"Fix {paths[0]}: {title}", f"Fix: {title}", f"Fix a defect in {paths[0]}", "Fix a defect"]
    elif findings:
        subjects = [f"Fix {len(findings)} defects in {_listed(paths)}", f"Fix {len(findings)} defects"]
    else:
        subjects = [_listed(changes), f"Change {_listed([file.path for file in files])}"]
        subjects += [f"Change {counted(len(files), 'file')}"]
    subject = _capitalized(next(text for text in subjects if len(text) <= _COLUMNS))
    wrong = [f"{_sentence(finding.title)} {finding.explanation}" for finding in findings]
    changed = [] if subject == _capitalized(_listed(changes)) else [_sentence(_listed(changes))]
    paragraphs = (one_line(text) for text in (*wrong, *map(_sentence, requests), *changed))
    wrapped = (textwrap.fill(text, _COLUMNS, break_long_words=False, break_on_hyphens=False) for text in paragraphs)
    return "\n\n".join([one_line(subject), *wrapped])


def _describe(repository: Repository, file: FileDiff) -> str:
    """Say what happens to a file, with the functions that change in it."""
    if not (file.old and file.new):
        return f"{'add' if file.new else 'remove'} {file.path}"
    if file.old.path != file.path:
        return f"move {file.old.path} to {file.path}"
    info = repository.info(file.new.blob) if file.hunks else None
    source = Source(file.path, repository.read(info.id) if info and info.size <= MAX_FILE_BYTES else b"")
    around = (source.enclosing(hunk.new[-1] if hunk.new else hunk.new.start) for hunk in file.hunks or ())
    names = list(dict.fromkeys(definitions[-1].name for definitions in around if definitions))
    return f"change {_listed(names)} in {file.path}" if 0 < len(names) <= _NAMED else f"change {file.path}"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _capitalized(text: str) -> str:
    """Give a capital letter to a first word that is not a name from the code."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def _sentence(text: str) -> str:
    return _capitalized(text) + ("" if text.endswith((".", "?", "!")) else ".")
