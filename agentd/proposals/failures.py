"""Tell whether a check that fails both before and after a change fails in any new way."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

# How pytest, unittest, go, cargo and TAP name a test that failed. Other runners are compared by their JUnit report.
_FAILED_TEST = re.compile(
    r"^\s*(?:(?:FAILED |ERROR |FAIL: |ERROR: |--- FAIL: |FAIL\t)([^\s(]\S*)|test (\S+) \.\.\. FAILED|not ok \d+ (.+))",
    re.M,
)
_PRINTED_REPORT = re.compile(r"<(testsuites?)\b.*</\1>", re.S)
_STOPPED_EARLY = re.compile(r"!!! (stopping after \d+ failure|Interrupted: )")
_CUT = re.compile(r"^\[about \d+ bytes not shown\]$", re.M)
_PLACE = re.compile(r"\w\.[A-Za-z]\w*[:(]\d+")
_TIME = re.compile(r"[\d.]+ ?m?s\b|duration_ms:? [\d.]+|\d\d:\d\d:\d\d")


@dataclass(frozen=True)
class Failures:
    """What one failed run of a check says about what failed."""

    tests: Counter[str]
    output: str
    is_whole: bool
    """False if the runner stopped early or its output was cut, so that other failures may be hidden."""


def failures_in(output: str, reports: Iterable[bytes]) -> Failures:
    """Read a failed check's output and the XML files that it wrote. A JUnit report counts for more than the output."""
    printed = [found[0].encode(errors="replace") for found in _PRINTED_REPORT.finditer(output)]
    reported = Counter(test for report in (*reports, *printed) for test in _failed_in_junit(report))
    named = Counter("".join(groups) for groups in _FAILED_TEST.findall(output))
    is_whole = not _STOPPED_EARLY.search(output) and (bool(reported) or not _CUT.search(output))
    return Failures(reported or named, _TIME.sub("", output), is_whole)


def compare(before: Failures, after: Failures) -> Literal["failed", "failed_before", "incomparable"]:
    if before.tests and after.tests - before.tests and before.is_whole:
        return "failed"
    same_tests = bool(after.tests) and after.tests <= before.tests
    same_places = after.output == before.output and _PLACE.search(after.output)
    return "failed_before" if after.is_whole and (same_tests or same_places) else "incomparable"


def _failed_in_junit(report: bytes) -> list[str]:
    with suppress(ElementTree.ParseError, ValueError, LookupError):
        return [
            f"{case.get('classname')}::{case.get('name')}"
            for case in ElementTree.fromstring(report).iter("testcase")
            if any(child.tag in ("failure", "error") for child in case)
        ]
    return []
