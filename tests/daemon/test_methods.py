"""The table of methods, and the page that describes it."""

import inspect
import re
from pathlib import Path

import pytest

from agentd import protocol
from agentd.daemon.features import METHODS, load_method

PAGE = Path(__file__).parents[2] / "docs/protocol.md"
SHARED_PARAMETERS = {"*agents*": protocol.AgentRequest, "*tools*": protocol.ToolRequest}


def documented_methods():
    """Return the page's parameters and value for each method, by its name."""
    section = PAGE.read_text().partition("\n## Methods\n")[2].partition("\n## ")[0]
    return {
        name: (parameters, value)
        for name, parameters, value in re.findall(r"(?m)^\| `(\w+)` \| (.*?) \| (.*?) \|", section)
    }


def test_the_page_has_every_method_and_no_other():
    assert documented_methods().keys() == METHODS.keys()


@pytest.mark.parametrize("method", METHODS)
def test_the_page_has_a_methods_parameters_and_the_type_of_its_value(method):
    parameters, value = documented_methods()[method]
    named = set(re.findall(r"`(\w+)`", parameters))
    for word, kind in SHARED_PARAMETERS.items():
        named |= kind.model_fields.keys() if word in parameters else set()
    types = re.findall(r"`(.*?)`", value)
    request, handler = load_method(method)

    assert named == request.model_fields.keys() and inspect.iscoroutinefunction(handler)
    assert handler.__annotations__["return"] == f"Answer[{' | '.join(types)}]"
    for name in set(re.findall(r"\b[A-Z]\w+", value)) - {"None"}:
        assert handler.__globals__[name].__module__.startswith(("agentd.protocol.", "builtins"))
