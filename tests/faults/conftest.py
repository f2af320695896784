from collections import Counter

import pytest

from tests.support.direct import Direct


@pytest.fixture
def keyless(keyless):
    return Direct.of(keyless)


def pytest_terminal_summary(terminalreporter):
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)]
    kills = [noted for report in reports if "landed" in (noted := dict(report.user_properties))]
    if kills:
        terminalreporter.section(f"where {len(kills)} kills landed")
        places = Counter(kill["landed"] for kill in kills)
        places.update(f"with a process running: {kind}" for kill in kills for kind in kill["running"])
        for place, count in sorted(places.items()):
            terminalreporter.line(f"{count:4}  {place}")
