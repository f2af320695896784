"""Find the values of the files that exist to hold credentials, where every value is a secret."""

import re
from collections.abc import Iterator

from agentd.secrets.looks import looks_random
from agentd.secrets.secret import MASK_PREFIX, Secret

CREDENTIAL = "value in a credential file"

_DATA = r"json|ya?ml|toml|ini|cfg|conf|properties|tfvars|txt"
_CREDENTIAL_FILE = re.compile(
    rf"""(?:^|/) (?:
        \.env(?:[._-][^/]*)? | [^/]+\.(?:env|secrets?|key|token) | \.envrc | \.dev\.vars
      | [._]netrc | \.pgpass | \.?htpasswd | \.pypirc | \.git-credentials | \.vault[_-](?:token|pass)[^/]*
      | (?:[^/]*[._-])? (?:secrets|credentials) (?:\.\w+)? \.(?:{_DATA}) | \.?(?:secrets|credentials)
      | (?:[^/]*[._-])? (?:password|token|api[_-]?key)\.txt | \.?secrets/[^/.]+
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
_HINT = re.compile("env|vars|secret|key|token|pass|credential|netrc|pypirc")
"""Every credential file's name holds one of these. Testing that first is quick, and a review tests every path."""
_EXAMPLE_OR_CODE = re.compile(
    r"[._-](?:example|sample|template|tmpl|tpl|dist|schema)(?:\.\w+)?$|\.(?:[cm]?[jt]s|py|rb|go|md)$"
    r"|(?:^|/)(?:\.github|locales?|i18n|lang|translations|templates|bin|docs?)/",
    re.IGNORECASE,
)

_JSON_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*+)"(\s{0,20}:)?')
_NETRC_VALUE = re.compile(r"\b(?P<name>login|password|account)\s+(?P<value>\S+)")
_PGPASS_VALUE = re.compile(r"^(?P<name>)(?:[^:\n]*+:){4}(?P<value>[^\r\n]+)", re.MULTILINE)
_LINE = re.compile(
    r"""^[ \t]*+ (?P<comment>[\#;]++[ \t]*+)? (?:(?:export|set|-)[ \t]++)?
    (?: ["']?(?P<name>[A-Za-z_][\w.-]*+)["']? [ \t]*+ (?:=(?!=)|:(?!//)) [ \t]*+ )?
    (?: "(?P<double>(?:[^"\\]|\\.){0,8192}+)" (?=[ \t,;]*+(?:\#|\r?$))
      | '(?P<single>[^']{0,8192}+)' (?=[ \t,;]*+(?:\#|\r?$))
      | (?P<value>(?:[^\s]|[ \t]++(?![\s\#]|\Z))*+)
    )""",
    re.VERBOSE | re.MULTILINE,
)
_ONLY_SYNTAX = re.compile(r"\[[\w .\"-]*\]|[][{}(),|>+-]{0,3}|-----.*-----|\$\{?\w+\}?|<{7}.*|={7}|>{7}.*")


def holds_credentials(path: str) -> bool:
    return bool(_HINT.search(path.lower()) and _CREDENTIAL_FILE.search(path)) and not _EXAMPLE_OR_CODE.search(path)


def credential_values(text: str, path: str) -> Iterator[tuple[str, Secret]]:
    """Return each value of a credential file with its name, which is empty if it has none."""
    for name, start, end in _values(text, path):
        value = text[start:end]
        if not _ONLY_SYNTAX.fullmatch(value) and not value.startswith(MASK_PREFIX):
            yield name, Secret(start, end, CREDENTIAL)


def _values(text: str, path: str) -> Iterator[tuple[str, int, int]]:
    if path.endswith(".json"):
        name = ""
        for string in _JSON_STRING.finditer(text):
            if string[2]:
                name = string[1]
            else:
                yield name, *string.span(1)
        return
    for ending, pattern in (("netrc", _NETRC_VALUE), ("pgpass", _PGPASS_VALUE)):
        if path.endswith(ending):
            yield from ((match["name"], *match.span("value")) for match in pattern.finditer(text))
            return
    for line in _LINE.finditer(text):
        name = line["name"] or ""
        start, end = next(line.span(part) for part in ("double", "single", "value") if line[part] is not None)
        if start == end and looks_random(name):  # It is base64, whose padding was taken for an assignment.
            yield "", line.start("name"), end
        elif not line["comment"] or (name and "=" in text[line.end("name") : start]):
            yield name, start, end
