"""Find the secrets in a text, and mask them before it leaves the machine."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from agentd.secret_rules import VENDORS, has_format, is_placeholder, is_stand_in, looks_random

MASK_PREFIX = "[masked:"


@dataclass(frozen=True)
class Secret:
    start: int
    end: int
    kind: str
    certain: bool  # a vendor's token or a private key, and not a placeholder for one


def find_secrets(text: str) -> list[Secret]:
    """List the secrets in order. Those that overlap become one."""
    # One byte a character keeps the offsets, which `str.lower` does not.
    lowered = text.encode("ascii", "replace").lower()
    found = list(_vendor_tokens(text, lowered))
    for hint, read in _READERS:
        at = lowered.find(hint)
        while at >= 0:
            if secret := read(text, at):
                found.append(secret)
            at = lowered.find(hint, secret.end if secret else at + 1)
    merged: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        if merged and secret.start < merged[-1].end:
            first = merged.pop()
            surer = secret if secret.certain and not first.certain else first
            secret = Secret(first.start, max(first.end, secret.end), surer.kind, surer.certain)
        merged.append(secret)
    return merged


def mask(text: str, secrets: Sequence[Secret] | None = None) -> str:
    """Replace each secret with a short hash of it, so that a changed value still shows as changed."""
    parts: list[str] = []
    done = 0
    for secret in find_secrets(text) if secrets is None else secrets:
        parts += text[done : secret.start], _masked(text[secret.start : secret.end], secret.kind)
        done = secret.end
    return "".join(parts) + text[done:]


def _masked(value: str, kind: str) -> str:
    if "\n" not in value:
        return _label(value)
    if kind == "private key":  # the diff markers, indentation and code between its lines stay
        return _KEY_LINE.sub(lambda line: line[0].removesuffix(line[1]) + _label(line[1]), value)
    return re.sub(r"[^\r\n]+", lambda line: _label(line[0]), value)


def _label(value: str) -> str:
    return f"{MASK_PREFIX}{sha256(value.encode(errors='replace')).hexdigest()[:4]}]"


# Every vendor's token lies in a long run of these characters. Ordinary code has few such runs, and finding
# them costs less than a search for each vendor's prefix.
_RUN_CHARACTERS = bytes(120 if re.match(rb"[\w.:/+=-]", bytes([byte])) else 32 for byte in range(256))
_LONG_RUN = re.compile(b"x" * 20 + b"x*")
_TOKEN_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-F])|(?<=/bot))"
_VENDOR_HINT = re.compile(f"{_TOKEN_START}(?:{'|'.join(f'{vendor.hint}()' for vendor in VENDORS)})", re.ASCII)


def _vendor_tokens(text: str, lowered: bytes) -> Iterator[Secret]:
    for run in _LONG_RUN.finditer(lowered.translate(_RUN_CHARACTERS)):
        at, end = run.span()
        while hint := _VENDOR_HINT.search(text, at, end):
            vendor = VENDORS[(hint.lastindex or 0) - 1]
            token = re.compile(vendor.extent, re.ASCII).match(text, hint.start())
            at = token.end() if token else hint.end()
            if token and has_format(vendor, token[0][:1024]):
                part = token.lastindex or 0
                yield Secret(*token.span(part), vendor.kind, vendor.certain and not is_placeholder(token[part]))


_KEY_BEGIN = re.compile(r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?|Private-Lines: \d+")
# What may stand between two lines of a key: escapes, armour headers, line numbers, the code that joins
# strings, diff markers and comment leaders.
_KEY_GAP = r"""(?:
    \\+[nrt] | (?:Proc-Type|DEK-Info|Version|Comment|Hash|Charset):[^\n\\]{0,200} | \d{1,6}[\t:|]
    | [\w.]{1,30}(?:\(|\ ?\+=\ ?)(?=["']) | b(?=["']) | //\s | [-+"'`\\,.;)\#*>] | \s+
){0,60}+"""
_KEY_LINE = re.compile(_KEY_GAP + r"((?:[A-Za-z0-9+/=]|\\/)++)", re.VERBOSE)
_KEY_DATA = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[\d+/]).{40}|.*AAAAAAAA")
_KEY_TAIL = re.compile(r"""(?![A-Za-z][a-z]*\b(?!=))[\w+/]{2,}={0,2}(?=\r?\n|\\[nr]|["']|\Z)""")


def _private_key(text: str, at: int) -> Secret | None:
    begin = _KEY_BEGIN.search(text, max(0, at - 26), at + 20)
    if not begin or not begin.start() <= at < begin.end():
        return None
    lines: list[re.Match[str]] = []
    short: list[re.Match[str]] = []  # a key's last line and checksum, or the words that follow the key
    at = begin.end()
    while len(short) < 3 and (line := _KEY_LINE.match(text, at)):
        at = line.end()
        if _KEY_DATA.match(line[1]):
            lines += *short, line
            short = []
        elif not lines or line[1] == "BEGIN":
            break
        elif line[1] == "END":
            lines += short
            short = []
            break
        else:
            short.append(line)
    if not lines:
        return None
    if short and (tail := _KEY_TAIL.match(text, short[0].start(1))) and tail.end() == short[0].end():
        lines.append(short[0])
    body = "".join(line[1] for line in lines)
    start, end = lines[0].start(1), lines[-1].end()
    abridged = "..." in text[start : end + 8]
    real = len(body) >= 64 and len(set(body)) > 20 and not abridged and not re.search("EXAMPLE|x{6}|X{6}", body)
    return Secret(start, end, "private key", real)


_URL_PASSWORD = re.compile(r"""://([^\s:/?#@"'`\[\]]{0,100}):([^\s/?#"'`\[\],]{1,200})@(?=[\w\[$%{<])""")


def _url_password(text: str, at: int) -> Secret | None:
    url = _URL_PASSWORD.match(text, at)
    if url and url[1] != url[2] and not is_stand_in(url[2]):
        return Secret(*url.span(2), "password in a URL", False)
    return None


_BEARER = re.compile(r"(?i:bearer) +([\w.~+/-]{16,4096}+=*+)(?![(\[])", re.ASCII)


def _bearer_token(text: str, at: int) -> Secret | None:
    header = _BEARER.match(text, at)
    if header and looks_random(header[1]) and not is_stand_in(header[1]):
        return Secret(*header.span(1), "bearer token", False)
    return None


_ASSIGNMENT = re.compile(
    r"""(?P<name>[\w-]{3,40}+) (?:\\?["'])? \]?
    (?: (?::\ ?[\w&'\[\]\ |]{1,24}?|\ string)? [ \t]{0,40} (?::=|=>|=|:) [ \t]{0,40} [bru@]?
        \\?(?P<quote>["'`]) (?P<quoted>(?:(?!(?P=quote))[!-\[\]-~]){8,4096}+) \\?(?P=quote)
      | (?P<operator>[ \t]{0,40}[=:][ \t]{0,40})
        (?P<bare>(?:[\w+/.@!\#$%^*~-]{1,4096}+ (?:=++|&(?!\w+=))?){1,6}+) (?=[\s"'`&;\\]|\Z)
    )""",
    re.VERBOSE | re.ASCII,
)
_NAME_START = re.compile(r"[\w-]*\Z", re.ASCII)
_SECRET_NAME = re.compile(
    r"(?!.*(?:public|page|_(?:id|ids|url|uri|path|file|name|hash|digest|sha\d*|regex|pattern|chars|address)$))"
    r".*(?:password|passwd|passphrase|(?<![a-z])pass|pwd|secret|token"
    r"|(?:api|access|secret|private|auth|app|client|master|signing|encryption|license)_?key)s?(?![a-z])"
)
_EXPRESSION = re.compile(r"[!*&@$-]*[A-Za-z_]\w*(?:[.+*/%-]\w+)*")


def _assignment(text: str, at: int) -> Secret | None:
    match = _ASSIGNMENT.match(text, at)
    if not match or not (prefix := _NAME_START.search(text, max(0, at - 40), at)):
        return None
    written = prefix[0] + match["name"]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", written).lower()
    part = "quoted" if match["quoted"] else "bare"
    value = match[part]
    if len(value) < 8 or not _SECRET_NAME.match(name) or MASK_PREFIX in value:
        return None
    if re.search("aws.*secret|secret_?access_?key", name) and re.fullmatch(
        r"(?=.*[A-Z])(?=.*[\d/+])[A-Za-z0-9/+]{40}", value
    ):
        return Secret(*match.span(part), "AWS secret key", False)
    # Outside NAME=value, a short unquoted value is more likely code than configuration.
    is_env = match["operator"] == "=" and written.isupper()
    if part == "bare" and not is_env and _EXPRESSION.fullmatch(value) and not re.search(r"[^\W_]{12}|-.*-", value):
        return None
    if looks_random(value) and not is_stand_in(value):
        return Secret(*match.span(part), "password" if re.search("pass|pwd", name) else "secret value", False)
    return None


_READERS = (
    (b"private", _private_key),
    (b"://", _url_password),
    (b"bearer ", _bearer_token),
    *((hint, _assignment) for hint in (b"pass", b"pwd", b"secret", b"token", b"key")),
)


def mask_all(value: Any) -> Any:
    """Every string in a JSON value."""
    if isinstance(value, dict):
        return {key: mask_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(mask_all, value))
    return mask(value) if isinstance(value, str) else value


_CREDENTIAL_NAME = re.compile("key|token|secret|pass|auth(?!or_)|cookie", re.IGNORECASE)  # Not GIT_AUTHOR_NAME.
_SHORTEST_CREDENTIAL = 8


def credentials(named: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Of variables or headers, each word that its name shows to be secret, whatever its form."""
    words = ((name, word) for name, value in named if _CREDENTIAL_NAME.search(name) for word in value.split())
    return [(name, word) for name, word in words if len(word) >= _SHORTEST_CREDENTIAL]
