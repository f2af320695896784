"""Find the values that the words near them show to be secret, in any syntax.

The closer a value is tied to a name such as `password`, the less it has to look like a secret:

- Anywhere near the name, it has to be long and generated.
- Attached to the name, with only punctuation and words such as `value` between them, it has to look generated.
- Assigned to the name, it can be something that a person chose.
"""

import re
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache

from agentd.secrets.looks import HEX, is_stand_in, looks_random
from agentd.secrets.secret import MASK_PREFIX, Secret


class _Name(Enum):
    """What a name says of its value."""

    PASSWORD = "is a password"
    SECRET = "is a token, a key or another secret"
    RELATED = "has to do with secrets"
    AMBIGUOUS = "is a secret only sometimes, as with `key`"


# A name is judged only if it holds one of these, which are quick to search for.
_HINTS = (
    *(b"pass", b"pw", b"secret", b"token", b"key", b"auth", b"cred", b"bearer", b"cookie", b"session", b"login"),
    *(b"salt", b"hmac", b"jwt", b"webhook", b"sig=", b"_pat", b"identified", b"securestring"),
)
_PASSWORD = (
    r"[a-z]*(?:password|passwd|passphrase|passcode)|(?:db|ssh|store|key|require|user)?pass|pwd?|identified"
    r"|secure_?string"
)
_SECRET = (
    r"[a-z]*(?:secret|token)|credentials?|creds|auth|authorization|bearer|jwt|(?<=_)pat"
    r"|(?:api|access|secret|private|priv|auth|app|application|client|consumer|master|sign|signing|encryption|crypto"
    r"|aes|hmac|license|subscription|shared|account|admin|service|session|deploy|write)_?key"
)
_RELATED = r"o?auth(?:enticat[a-z]+|orize)?|login|cookies?|webhook|hmac|salt|sig"
_PUBLIC = (
    r"id|ids|uuid|guid|uri|path|file|name|hash|digest|sha\d*|md5|h1|checksum|integrity|fingerprint|commit|rev|ref"
    r"|reference|version|etag|nonce|regex|pattern|chars|alphabet|address"
)
_NAME_KINDS = (
    (None, re.compile(rf"public|publishable|(?:page|cache)_?(?:token|key)|_(?:{_PUBLIC})$")),
    (_Name.AMBIGUOUS, re.compile(r"^(?:pw|key|session)$")),
    (_Name.PASSWORD, re.compile(rf"(?:^|_)(?:{_PASSWORD})_?\d*$")),
    (_Name.SECRET, re.compile(rf"(?:^|_)(?:{_SECRET})_?\d*$")),
    (_Name.RELATED, re.compile(rf"(?:^|_)(?:{_PASSWORD}|{_SECRET}|{_RELATED})s?(?![a-z])")),
    (_Name.AMBIGUOUS, re.compile(r"(?:^|_)(?:keys?|session(?:id)?)(?![a-z])")),
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{40}")
_NAME_CHARS = 60
_NAME_CHARACTERS = bytes(120 if re.match(rb"[\w-]", bytes([byte])) else 32 for byte in range(256))

_ATTACHED = re.compile(
    r"""
    (?P<link>
        (?:\\?["'`])?
        (?: :\ ?[\w&'\[\]<>?\ |]{1,24}?\ ?=(?!=)  # a type
          | </\w{1,20}> | :- | (?<=\s)[|>]-?(?=\s) | [\s=:,>(\[\]{)?|]{1,80}
          | (?:\\?["'<])? (?i:value|default(?:_?value)?|string|is|or|by|to|basic|bearer|token|!\[cdata)
            (?![\w.+/-]) (?:\\?["'](?=\s?[:=]))?
        ){1,10}+
    )
    (?: [bru@]? \\?(?P<quote>"{3}|["'`]) (?P<quoted>(?:(?!\\?(?P=quote))[^\0-\x1f]){6,4096}+) \\?(?P=quote)
      | ["']? (?P<bare>(?:[\w+/.@!\#$%^*~?\xc0-\u052f-]|&(?!\w+=)){6,4096}+ ={0,2}+) (?=[\s"'`&;,<)}\]\\]|\Z)
    )""",
    re.VERBOSE | re.ASCII,
)
_ASSIGNS = re.compile(r"""["']?\]? *(?:[:=>]|:[-=]|=>) *""")
_SCHEME = re.compile("^(?:basic|bearer|token) ", re.IGNORECASE)
_PASSPHRASE = re.compile(r"[a-z]+(?: [a-z]+){2,7}")
_HOLDS_PHRASE = re.compile("PASS|[Pp]hrase")
_UNQUOTED = re.compile(r"""(?:=|: | = )([^\s"'`]{12,200}+)(?=[ \t]*(?:[\r\n]|\Z))""")
_CALL_OR_ITEM = re.compile(r"[\w.$&*!:<>-]*[(\[{].*[)\]}(\[{]\W*|.*[,;]")
_EXPRESSION = re.compile(r"[!*&@$-]*[A-Za-z_]\w*(?:(?:\??\.|[+*/%-])\w+)*[!?.]?")
_LONG_SEGMENT = re.compile(r"[^\W_]{12}|-.*-")
_FIELD_OR_TYPE = re.compile(r"passw|pwd|auth|cred|test|mock|valid|string|required|optional|undefined", re.IGNORECASE)
_MIXED_SEGMENT = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d+[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{8}")
_NOT_A_WORD = re.compile(r"[\d!#$%^&*@+?~]")
_ENDS_A_SETTING = re.compile(r"[ \t]*(?:[\r\n<}]|#|\Z)")

_REACH = 400
_REACH_LINES = 3
_LONG_VALUE = re.compile(r"(?<![\w+/~-])[\w+/~-]{16,4096}+(?:\.[\w+/~-]{6,4096}+){0,4}+={0,2}", re.ASCII)
_CALLED_PUBLIC = re.compile(rf"(?:(?<![a-z])(?i:{_PUBLIC}|base64|ssh-\w+)|[a-z](?:Id|ID|Hash)|(?i:public\w*))\W*\Z")
_IN_AN_ADDRESS = re.compile(r"""://[^\s"'?#]*\Z""")
_WEBHOOK = re.compile("webhook|://hooks", re.IGNORECASE)
_COMMAND_OPTION = re.compile(
    r""" (?:-u ?["']?[\w.@$-]{1,60}:|--user[ =]["']?[\w.@$-]{1,60}:|-p ?["']?)([^\s"']{8,200})"""
)
_URL_USER = re.compile(r"""://(?:([^\s:/?#@"'`\[\]]{0,100}):)?([^\s/?#"'`\[\],]{1,200})@(?=[\w\[$%{<])""")


def named_values(text: str, lowered: bytes) -> Iterator[Secret]:
    taken = searched = 0
    for start, end, name in _names(text, lowered):
        if start < taken:
            continue
        if secret := _unquoted_value(text, start, end, name) or _attached_value(text, start, end, name):
            taken = secret.end
            yield secret
        if name is not _Name.AMBIGUOUS:
            first, last = _reach(text, start, end)
            yield from _generated_values(text, max(first, searched, taken), last, start)
            searched = max(searched, last)
    yield from _passwords_after_users(text)


def names_a_secret(name: str) -> bool:
    return _judged_name(name[-_NAME_CHARS:]) in (_Name.PASSWORD, _Name.SECRET)


def _names(text: str, lowered: bytes) -> Iterator[tuple[int, int, _Name]]:
    """Return the start, end and meaning of each name that has to do with secrets, in order."""
    shape = lowered.translate(_NAME_CHARACTERS) + b" "
    spans = set()
    for hint in _HINTS:
        at = lowered.find(hint)
        while at >= 0:
            end = shape.find(b" ", at)
            spans.add((shape.rfind(b" ", 0, at) + 1, end))
            at = lowered.find(hint, end)
    for start, end in sorted(spans):
        name = _judged_name(text[start:end]) if end - start <= _NAME_CHARS else None
        if name and not _is_part_of_base64(text, start, end):
            yield start, end, name


def _is_part_of_base64(text: str, start: int, end: int) -> bool:
    """Tell whether a name lies inside base64, which spells short names such as `pw3` by chance."""
    is_word = end - start > 3 and text[start:end].isalpha() and text[start + 1 : end].islower()
    return not is_word and bool(_BASE64.search(text, max(start - 39, 0), end + 39))


@lru_cache(maxsize=4096)
def _judged_name(written: str) -> _Name | None:
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[-.]", "_", written).lower().strip("_")
    name = next((kind for kind, pattern in _NAME_KINDS if pattern.search(words)), None)
    if name is _Name.AMBIGUOUS and written.isupper() and words.endswith("_key"):
        return _Name.SECRET  # A variable such as MAILGUN_KEY.
    return _Name.AMBIGUOUS if written == "PASS" else name  # Test runners print that before a test's name.


def _unquoted_value(text: str, start: int, end: int, name: _Name) -> Secret | None:
    """Find a generated value that fills the rest of its line, where any punctuation is a part of it."""
    match = _UNQUOTED.match(text, end) if name in (_Name.PASSWORD, _Name.SECRET) else None
    if not match or MASK_PREFIX in match[1] or re.search(r"[&;]\w{2,}=[\w.]+$", match[1]):
        return None
    is_code = _EXPRESSION.fullmatch(match[1]) or _CALL_OR_ITEM.fullmatch(match[1])
    if is_code or not looks_random(match[1]) or is_stand_in(match[1]):
        return None
    return Secret(*match.span(1), _kind(text[start:end], name))


def _attached_value(text: str, start: int, end: int, name: _Name) -> Secret | None:
    match = _ATTACHED.match(text, end)
    if not match or text.endswith("://", 0, start):  # An address has its own rule.
        return None
    part = "quoted" if match["quoted"] else "bare"
    written, value, link = text[start:end], _SCHEME.sub("", match[part]), match["link"]
    is_sentence = " " in value and not (_PASSPHRASE.fullmatch(value) and _HOLDS_PHRASE.search(written))
    if is_sentence or MASK_PREFIX in value or is_stand_in(value):
        return None
    is_variable = written.isupper() and link in ("=", ":-", ":=")
    is_literal = part == "quoted" or is_variable or link.endswith(">") or written.startswith("--")
    could_be_code = not is_literal and bool(_EXPRESSION.fullmatch(value))
    is_generated = len(value) >= 8 and looks_random(value) and (not could_be_code or bool(_LONG_SEGMENT.search(value)))
    if name is _Name.AMBIGUOUS:
        is_secret = is_generated and len(value) >= 20 and not link.isspace()
    elif is_generated or ("\n" in link and "value" not in link.lower()):
        is_secret = is_generated
    elif is_literal:
        is_secret = _could_be_chosen(value, name, is_assigned=bool(_ASSIGNS.fullmatch(link)))
    else:  # A line of YAML or of an INI file has no quotes.
        is_setting = link.rstrip().endswith((":", "=")) and _ENDS_A_SETTING.match(text, match.end())
        is_assigned = link in (": ", "=") and value == value.lower()
        is_variable_name = could_be_code and (name is not _Name.PASSWORD or "_" in value or "." in value)
        is_secret = bool(is_setting) and not is_variable_name and _could_be_chosen(value, name, is_assigned)
    return Secret(match.end(part) - len(value), match.end(part), _kind(written, name)) if is_secret else None


def _kind(written: str, name: _Name) -> str:
    if re.search("aws.*secret|secret_?access_?key", written, re.IGNORECASE):
        return "AWS secret key"
    if written.lower() in ("authorization", "bearer"):
        return "bearer token"
    return "password" if name is _Name.PASSWORD else "secret value"


def _could_be_chosen(value: str, name: _Name, is_assigned: bool) -> bool:
    """Say whether a person may have made this value up as a secret, and not as a label or the name of a field."""
    if name is _Name.SECRET:
        return bool(_MIXED_SEGMENT.search(value) or re.search(r"[A-Za-z]\d+[!@#$%^&*]", value))
    if name is not _Name.PASSWORD:
        return False
    if not re.search("[A-Za-z]", value):
        return is_assigned and value.isdigit()
    if _NOT_A_WORD.search(value):
        return not (_FIELD_OR_TYPE.search(value) and re.fullmatch(r"[$@]?[A-Za-z_.-]+\d?[!?]?", value))
    return is_assigned and bool(re.fullmatch("[A-Za-z -]{8,}", value)) and not _FIELD_OR_TYPE.search(value)


def _reach(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the stretch that is near a name: its own line, and the next few."""
    earliest = max(start - _REACH, 0)
    following = text[end : end + _REACH].split("\n")[:_REACH_LINES]
    return max(text.rfind("\n", earliest, start) + 1, earliest), end + len("\n".join(following))


def _generated_values(text: str, first: int, last: int, name_start: int) -> Iterator[Secret]:
    # The search goes a little past `last`, so that it sees a value that only starts before it.
    while (cut := _LONG_VALUE.search(text, first, last + 16)) and cut.start() < last:
        whole = _LONG_VALUE.match(text, cut.start())
        assert whole is not None
        start, first = whole.span()
        if not looks_random(whole[0]) or is_stand_in(whole[0]) or text.startswith("(", first):
            continue
        before = text[max(start - 100, 0) : start].rpartition("\n")[2]
        if _CALLED_PUBLIC.search(before[-30:]) or re.match(r"sha\d+-", whole[0]):
            continue
        if _IN_AN_ADDRESS.search(before + whole[0][:2]) and not _WEBHOOK.search(before + whole[0]):
            continue
        is_assigned = start > name_start and before.rstrip().endswith(("'", '"', "=", ":", ">"))
        if is_assigned or not HEX.fullmatch(whole[0]):  # Hashes and ids are hexadecimal as often as secrets are.
            yield Secret(start, first, "secret value")


def _passwords_after_users(text: str) -> Iterator[Secret]:
    """Yield the passwords in addresses and command lines, which have a fixed place there and no name."""
    for url in _URL_USER.finditer(text):
        user, password = url.groups()
        if user != password and not is_stand_in(password) and (user is not None or looks_random(password)):
            yield Secret(*url.span(2), "password in a URL")
    for option in _COMMAND_OPTION.finditer(text):
        value = option[1]
        could_be_path = " -p" in option[0][:3] and not (looks_random(value) and re.fullmatch(r"[^/:=]+", value))
        if not (could_be_path or is_stand_in(value) or MASK_PREFIX in value or value.isdigit()):
            yield Secret(*option.span(1), "password")
