"""Secrets that a change adds, including those that only one of its earlier commits holds."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

from agentd.code.source import Source
from agentd.git.diff import MAX_DIFF_BYTES, MAX_FILE_BYTES
from agentd.git.repository import Repository
from agentd.protocol import Severity
from agentd.review.checks.hit import Hit
from agentd.review.checks.places import is_sample
from agentd.review.files import ChangedFile
from agentd.review.scope import Change
from agentd.review.skips import IGNORED
from agentd.secrets import Secret, find_secrets

_MAX_BURIED = 50

# `log` obeys the user's settings, so each one that changes the shape of a patch is overridden.
_LOG = "log --format= --root --cc -M -U0 --full-index --no-prefix --no-ext-diff --no-textconv --no-color"
_HEADER = re.compile(rb"^index [\w,]+\.\.(\w+).*\n--- .*\n\+\+\+ (.*?)\t?$", re.MULTILINE)
_ADDED = re.compile(rb"^\+(.*\n?)", re.MULTILINE)


def added_secrets(files: Sequence[ChangedFile]) -> Iterator[Hit]:
    known = cache(lambda: {_identity(value) for file in files if file.old for *_, value in _secrets(file.old)})
    for file in files:
        if not (file.new and file.added):
            continue
        for lines, secret, value in _secrets(file.new):
            wanted = secret.certain or not (file.skipped or is_sample(file.path))
            if wanted and not file.added.isdisjoint(lines) and _identity(value) not in known():
                advice = (
                    "Take it out of every commit that holds it, and load it from the environment or a secret store."
                    if secret.certain
                    else "If it is real, take it out of the commit and load it from the environment."
                )
                title = f"{'Secret' if secret.certain else 'Possible secret'} added: {secret.kind}"
                yield Hit("secret", file.new, lines[0], lines[-1], _severity(secret, file.path), title, advice)


def buried_secrets(
    files: Sequence[ChangedFile], repository: Repository, change: Change, ignored: Callable[[str], bool]
) -> Iterator[Hit]:
    """Secrets that one commit added and a later one removed."""
    if len(change.commits) < 2:
        return
    for source, lines, secret, value in islice(_removed_again(files, repository, change, ignored), _MAX_BURIED):
        if not (change.base and _holds(repository, change.base, value)):
            title = f"Secret in an earlier commit: {secret.kind}"
            advice = (
                "A later commit removes it, but a push sends both. "
                "Rewrite the commit that added it (`git rebase -i`), or revoke the secret."
            )
            yield Hit("secret", source, lines[0], lines[-1], _severity(secret, source.path), title, advice)


def _removed_again(
    files: Sequence[ChangedFile], repository: Repository, change: Change, ignored: Callable[[str], bool]
) -> Iterator[tuple[Source, range, Secret, str]]:
    skipped = {file.path: file.skipped for file in files}
    seen = cache(lambda: {_identity(value) for file in files if file.new for *_, value in _secrets(file.new)})
    for path, blob, added in _additions(repository, change):
        if skipped[path] == IGNORED if path in skipped else ignored(path):
            continue
        fresh = {_identity(added[each.start : each.end]) for each in find_secrets(added) if each.certain}
        if fresh and fresh - seen():
            source = Source(path, repository.read(blob))
            for lines, secret, value in _secrets(source):
                if secret.certain and (identity := _identity(value)) in fresh and identity not in seen():
                    seen().add(identity)
                    yield source, lines, secret, value


def _additions(repository: Repository, change: Change) -> Iterator[tuple[str, str, str]]:
    """The path, new blob and added text of each file in each commit."""
    commits = [change.head, *([f"^{change.base}"] if change.base else [])]
    threshold = f"core.bigFileThreshold={MAX_FILE_BYTES}"
    output, _ = repository.git.first_bytes(
        MAX_DIFF_BYTES, "-c", threshold, *_LOG.split(), "--ignore-submodules", *commits, "--"
    )
    for patch in output.split(b"\ndiff --"):
        if (header := _HEADER.search(patch)) and (added := b"".join(_ADDED.findall(patch, header.end()))):
            path = codecs.escape_decode(header[2][1:-1])[0] if header[2].startswith(b'"') else header[2]
            yield os.fsdecode(path), header[1].decode(), added.decode(errors="replace")


def _holds(repository: Repository, commit: str, value: str) -> bool:
    # On standard input, because any user of the machine can read a command's arguments.
    pieces = "\n".join(re.findall(r"[\w+/-]{8,}", re.sub(r"\\[nr]", " ", value)) or [value])
    search = ("grep", "-IFl", "--all-match", "--no-recurse-submodules", "-f", "-", commit, "--")
    return bool(repository.git.run(*search, stdin=pieces.encode(), ok=(0, 1)))


def _secrets(source: Source) -> Iterator[tuple[range, Secret, str]]:
    """Each secret with its lines and its unmasked value, which is only for comparing."""
    text = cache(lambda: source.data.decode("utf-8-sig", errors="replace"))
    return ((lines, secret, text()[secret.start : secret.end]) for lines, secret in source.secrets())


def _identity(value: str) -> str:
    """The same for a key that was only indented, wrapped or quoted anew."""
    return re.sub(r"\\[nr]|\W", "", value)


def _severity(secret: Secret, path: str) -> Severity:
    is_test_key = secret.kind == "private key" and is_sample(path)
    return "critical" if secret.certain and not is_test_key else "medium"
