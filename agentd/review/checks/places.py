"""Paths where fake secrets and broken files are kept on purpose, or that no build reads."""

import re

from agentd.codebase.codebase import MAX_FILES_PER_NAME, Codebase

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


def is_built(path: str, codebase: Codebase) -> bool:
    """Return whether a compiler reads a file. Go passes over some names, and Rust needs a `mod` that names it."""
    if path.endswith(".go"):
        source = codebase.source(path)
        return not (re.search(r"(?:^|/)[_.]", path) or (source and re.search(r"(?m)^//.*build ignore", source.text)))
    module = re.search(r"^((?:.*/)?src)/(?!bin/)(?:.*/)??(?!(?:lib|main|mod)\.rs)(\w+)(?:/mod)?\.rs$", path)
    if module is None or not any(codebase.source(f"{module[1]}/{root}.rs") for root in ("lib", "main")):
        return True
    naming = re.compile(rf"\bmod (?:r#)?{module[2]}\b|\b{module[2]}(?:/mod)?\.rs\"")
    paths = codebase.paths_naming(module[2], wanted=lambda other: other.endswith((".rs", "Cargo.toml")))
    sources = filter(None, map(codebase.source, paths))
    return len(paths) >= MAX_FILES_PER_NAME or any(naming.search(source.text) for source in sources)
