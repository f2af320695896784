"""The table of traits is apart from the tools, so that settings need not load them. It must still describe them."""

import importlib
import re
from pathlib import Path

import agentd
from agentd.agent.tool import Tool
from agentd.settings.tool_traits import BUILT_IN_TOOLS

PACKAGE = Path(agentd.__file__).parent


def tool_classes():
    for file in PACKAGE.rglob("*.py"):
        if names := re.findall(r"^class (\w+)\(\w*Tool\[", file.read_text(), re.MULTILINE):
            module = importlib.import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts))
            classes = [getattr(module, name) for name in names]
            yield from (tool for tool in classes if issubclass(tool, Tool) and hasattr(tool, "name"))


def names_of_function_tools():
    made = re.compile(r'(?:FunctionTool|\btool)\(\s*"(\w+)"')
    return {name for file in PACKAGE.rglob("*.py") for name in made.findall(file.read_text())}


def test_every_tool_has_traits_that_fit_its_input():
    tools = {tool.name: tool for tool in tool_classes()}

    assert set(tools) | names_of_function_tools() == set(BUILT_IN_TOOLS)
    for name, traits in BUILT_IN_TOOLS.items():
        if traits.judged_field:
            field = tools[name].input_model.model_fields[traits.judged_field]
            assert field.is_required() == (traits.default_path is None), name
