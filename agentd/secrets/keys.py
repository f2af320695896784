"""Find private keys, as a file holds them and as code, JSON, diffs and listings quote them."""

import re
from collections.abc import Iterator

from agentd.secrets.secret import Secret

PRIVATE_KEY = "private key"

_KEY_BEGIN = re.compile(r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?|Private-Lines: \d+")
# What may stand between two lines of a key: escapes, armour headers, line numbers, the code that joins
# strings, diff markers and comment leaders.
_KEY_GAP = r"""(?:
    \\+[nrt] | (?:Proc-Type|DEK-Info|Version|Comment|Hash|Charset):[^\n\\]{0,200} | \d{1,6}[\t:|]
    | [\w.]{1,30}(?:\(|\ ?\+=\ ?)(?=["']) | b(?=["']) | //\s | [-+"'`\\,.;)\#*>] | \s+
){0,60}+"""
KEY_LINE = re.compile(_KEY_GAP + r"((?:[A-Za-z0-9+/=]|\\/)++)", re.VERBOSE)
_KEY_DATA = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[\d+/]).{40}|.*AAAAAAAA")
_KEY_TAIL = re.compile(r"""(?![A-Za-z][a-z]*\b(?!=))[\w+/]{2,}={0,2}(?=\r?\n|\\[nr]|["']|\Z)""")


def private_keys(text: str, lowered: bytes) -> Iterator[Secret]:
    at = lowered.find(b"private")
    while at >= 0:
        if key := _key_at(text, at):
            yield key
        at = lowered.find(b"private", key.end if key else at + 1)


def _key_at(text: str, at: int) -> Secret | None:
    begin = _KEY_BEGIN.search(text, max(0, at - 26), at + 20)
    if not begin or not begin.start() <= at < begin.end():
        return None
    lines: list[re.Match[str]] = []
    short: list[re.Match[str]] = []  # a key's last line and checksum, or the words that follow the key
    at = begin.end()
    while len(short) < 3 and (line := KEY_LINE.match(text, at)):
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
    return Secret(start, end, PRIVATE_KEY, real)
