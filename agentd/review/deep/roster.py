"""Which specialists a change calls for, by the words in its paths, its changed lines and the names around them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from agentd.codebase.source import is_comment
from agentd.protocol import Specialist
from agentd.review.files import ChangedFile
from agentd.review.pack.symbols import is_prose

# For each specialist: its subject, and the words that point to it. A plural counts as its singular.
_SUBJECTS = {
    "security": (
        "credentials, permissions, commands, queries or outside input",
        """acl admin auth authenticate authentication authorization authorize cert certificate chmod cipher cookie cors
        credential crypto csrf decrypt deserialize dockerfile encrypt escape eval exec execute hash hashlib hmac html
        http jwt login md5 memcpy nonce oauth passwd password permission pickle popen privilege query random redirect
        request role sandbox sanitize secret security session sha shell signature sprintf sql ssl strcpy subprocess sudo
        symlink system tarfile tls token unsafe unserialize upload url verify workflow xml yaml zipfile""",
    ),
    "concurrency": (
        "threads, locks, tasks, files, connections or memory",
        """acquire alloc async asyncio atomic await cache cancel chan channel close commit concurrent connect connection
        coroutine cursor defer dispose executor finally flock flush fork free future global go goroutine lock malloc
        multiprocessing mutex open parallel pool promise queue release retry rollback semaphore signal sleep socket
        spawn stream sync synchronized tempfile thread threading timeout timer transaction unlock volatile worker""",
    ),
    "compatibility": (
        "public definitions, formats, settings or dependencies",
        """alter api argparse cargo column compat config dependencies deprecated endpoint env environ export gemfile
        getenv gradle graphql json legacy marshal migration openapi pom proto protocol pyproject requirement route
        schema serialize setting toml version""",
    ),
    "tests": ("tests", "conftest fixture mock pytest spec test testdata testing unittest"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+5?|[A-Z]+(?![a-z])")
_LINE_CHARS = 1000


def words(text: str) -> set[str]:
    """Split a text into lower-case words, so that `readHTTPHeader` and `read_http_header` give the same three."""
    return {word.lower() for word in _WORD.findall(text)}


def choose(files: Sequence[ChangedFile]) -> list[Specialist]:
    """Return every specialist, with why it takes part or does not."""
    code = [file for file in files if not is_prose(file.path) or "requirements" in file.path]
    reasons = {"correctness": "it reads every change"} if files else {}
    for file in code:
        found = words("\n".join(_touched(file)))
        found |= {word.removesuffix("s") for word in found}
        if broken := _interface_change(file):
            reasons.setdefault("compatibility", f"{file.path} {broken}")
        for name, (_, signs) in _SUBJECTS.items():
            if hits := found.intersection(signs.split()):
                reasons.setdefault(name, f'"{min(hits)}" in {file.path}')
    subjects = {"correctness": "anything to read"} | {name: subject for name, (subject, _) in _SUBJECTS.items()}
    return [
        Specialist(name=name, state="unfinished", why=reasons[name])
        if name in reasons
        else Specialist(name=name, state="not-chosen", why=f"no sign of {subject}")
        for name, subject in subjects.items()
    ]


def _touched(file: ChangedFile) -> Iterator[str]:
    yield file.path
    for source, numbers in ((file.new, file.added), (file.old, file.removed)):
        if source:
            lines = (line[:_LINE_CHARS] for number in numbers for line in source.lines[number - 1 : number])
            yield from (line for line in lines if not is_comment(line))
            yield from (
                definition.name
                for definition in source.definitions
                if not numbers.isdisjoint(range(definition.start, definition.end + 1))
            )


def _interface_change(file: ChangedFile) -> str | None:
    old, new = file.diff.old, file.diff.new
    if old and not (new and new.path == old.path):
        return "was renamed" if new else "was deleted"
    definitions = file.old.definitions if file.old else ()
    public = (
        definition
        for definition in definitions
        if definition.name.endswith("__") or not definition.name.startswith("_")
    )
    return next(
        (f"changes how {definition.name} is declared" for definition in public if definition.line in file.removed), None
    )
