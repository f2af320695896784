"""Paths where fake secrets and broken files are kept on purpose."""

import re

_TESTS = r"(?:__)?(?:tests?|specs?|testing|testsuite|e2e)(?:__)?|[^/]+[._-]tests?"
_FIXTURES = r"(?:[^/]*[_.-])?(?:fixtures?|test[_-]?(?:data|cases|files)|snapshots|goldens?|corpus|baselines)(?:__)?"
_INPUTS = r"data|cases|inputs?|resources|samples|files|assets|ui|[^/]*(?:invalid|broken|malformed|fail)[^/]*"
_BROKEN_FILE = r"(?![^/]*(?:test|spec))[^/]*(?:invalid|broken|bad|malformed|corrupt|syntax.?err|conflict)[^/]*"

_FIXTURE = re.compile(
    rf"(?:^|/)(?:(?:{_FIXTURES})/|(?:{_TESTS})/(?:.*/)?(?:(?:{_INPUTS})/|{_BROKEN_FILE}$))|\.(?:snap|golden)$",
    re.IGNORECASE,
)
_SAMPLE = re.compile(
    rf"(?:^|/)(?:(?:{_TESTS}|_?examples?|samples?|demos?|(?:__)?mocks?(?:__)?)/|test_[^/]*$)"
    r"|[._-](?:test|spec)\.\w+$|\.(?:example|sample)(?:\.\w+)?$",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(
    r"(?:^|/)(?:[^/]*[_.-])?(?:templates?|skeletons?|scaffolds?|blueprints/[^/]+/files|snippets)/"
    r"|\{\{|[._](?:template|tmpl|tpl)\.\w+$",
    re.IGNORECASE,
)


def is_fixture(path: str) -> bool:
    """Return whether a path is the input or the expected output of a test."""
    return bool(_FIXTURE.search(path))


def is_sample(path: str) -> bool:
    """Return whether a path is a test, a fixture or an example."""
    return is_fixture(path) or bool(_SAMPLE.search(path))


def is_inert(path: str) -> bool:
    """Return whether a path is a fixture or a template, which does not have to run as it stands."""
    return is_fixture(path) or bool(_TEMPLATE.search(path))
