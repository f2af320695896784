"""Judge a value by its own look: generated, chosen by a person, plain, or standing in for a real one."""

import re

PLACEHOLDER = re.compile(
    r"xxxx|XXXX|\*\*\*|\.\.\.|(.)\1{7}|(?<![A-Za-z])(?:your|YOUR|fake|FAKE)"
    r"|(?i:example|sample|placeholder|redacted|dummy|change[_-]?(?:me|it|this)|replace[_-]?me)"
)
# Variables, interpolations, format strings, regexes, paths and addresses.
_TEMPLATE = re.compile(
    r"^[$%@:#+][A-Za-z_-]{1,20}\d?%?$|^[$%][A-Z\d_]+%?$|^\$[a-z\d_]+$|^[~.]{0,2}/[a-z_.-]+(?:/|$)|^\$\(|\$\{|\{\{|\{[\w.]*\}|^<.*>$|^\$[A-Z_]{3}|%[(sdv]\W"
    r"|\\[dswn.]|\[\^?\w-\w|\(\?[:=!<P]|://|^0x[0-9a-fA-F]{40}$"
)
_STOCK_PASSWORD = re.compile(
    r"(?:my|the|some|db|user|test|bad|wrong|new|old|top|super)?[_-]?"
    r"(?:p|pw|pwd|pass|passwd|password|secret|token|key|api[_-]?key|access[_-]?token|x-oauth-basic"
    r"|test|user|admin|root|guest|foo|bar|baz|port|postgres|mysql|.{1,3})[_-]?\d{0,4}",
    re.IGNORECASE,
)
_ALPHABET = re.compile("abcdef(?:g|123)|0?1234567|ABCDEFG")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\w./:-]+")
_SEGMENT = re.compile(r"[^_./:-]+")
_WORD = re.compile(r"(?=.*[aeiouy])(?!.*[^aeiouy]{4})(?!.*q[^u])[a-z]{4,}", re.IGNORECASE)
HEX = re.compile(r"(?=.*\d)(?=.*[a-f])(?:0x)?[0-9a-f-]{16,}", re.IGNORECASE)
_LOWERCASE_PATH = re.compile(r"[a-z\d_.@-]*(?:/[a-z\d_.@-]*)+")
_LONG_RUN = re.compile(r"[A-Za-z\d+/]{14,}")
# Two neighbours that words seldom have: a letter and a digit, a rare letter, or consonants that do not go together.
_ODD_PAIR = re.compile(
    r"(?=[a-z]\d|\d[a-z]|q[^u]|[^e]x|[a-z][qjz]|[jvz][^aeiou]|[hkw][^aeiouynst]|[bfgm][^aeiouylrsbfgmp]"
    r"|[cdpt][bfgvw]|[cpt][dmn]|[dpt]k)"
)
_WORDS_OR_NUMBER = re.compile(r"[A-Za-z_./:@ -]*|[\d.:-]*")
_JUDGED_CHARS = 256


def is_stand_in(value: str) -> bool:
    """Say whether this is what documentation or a template writes in place of a secret."""
    value = value[:_JUDGED_CHARS]
    is_made_up = PLACEHOLDER.search(value) or _STOCK_PASSWORD.fullmatch(value) or _ALPHABET.search(value)
    return bool(is_made_up or _TEMPLATE.search(value))


def looks_random(value: str) -> bool:
    """Tell whether a value looks generated: it switches often between cases, digits and symbols, and has no words.

    Entropy cannot tell: at these lengths an identifier has as many different characters as a key.
    """
    value = value[:_JUDGED_CHARS]
    if HEX.fullmatch(value):
        return True
    if _LOWERCASE_PATH.fullmatch(value):
        return any(map(looks_random, value.split("/")))
    if any(len(_ODD_PAIR.findall(run)) >= 1.5 + len(run) / 5 for run in _LONG_RUN.findall(value.lower())):
        return True
    segments = _SEGMENT.findall(value)
    if all(len(segment) < 7 for segment in segments):
        return False
    pieces = _PIECE.findall(value)
    switches = len(pieces) - len(segments)
    in_words = sum(len(piece) for piece in pieces if _WORD.fullmatch(piece))
    numbers = sum(map(str.isdigit, pieces))
    is_wordy = numbers < 4 and in_words >= len(value) * 0.55
    return switches >= max(4 if numbers else 7, len(value) / 8) and not is_wordy


def is_plain(value: str) -> bool:
    """Say whether ordinary text could hold this value by chance, as it could a word, a number or an address."""
    if len(value) < 8 or is_stand_in(value):
        return True
    return bool(_WORDS_OR_NUMBER.fullmatch(value)) and not looks_random(value)
