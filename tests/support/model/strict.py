"""Refuses bad encodings, parameters and tool definitions."""

import json
import re

from tests.support.model.catalog import EFFORTS, THINKING_TYPES
from tests.support.model.refusal import Refusal, only, require

MAX_BYTES = 32 * 1024 * 1024
MAX_STRICT_TOOLS = 20
COUNTING = {"model", "messages", "system", "tools", "tool_choice", "thinking", "output_config"}
COUNTING |= {"cache_control", "speed"}
CREATING = COUNTING | {"max_tokens", "stream", "stop_sequences", "metadata", "service_tier"}
CREATING |= {"container", "diagnostics", "inference_geo"}
UNLOCKED_BY = {
    "context-management-2025-06-27": "context_management",
    "compact-2026-01-12": "context_management",
    "compact-2026-09-04": "compaction",
}
TOOL_FIELDS = {"name", "description", "input_schema", "type", "strict", "cache_control", "defer_loading"}
TOOL_FIELDS |= {"allowed_callers", "eager_input_streaming", "input_examples"}
TOOL_NAME = re.compile("[a-zA-Z0-9_-]{1,64}")
SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")


def parse(raw):
    if len(raw) > MAX_BYTES:
        raise Refusal("Request exceeds the maximum allowed number of bytes.", 413)
    try:
        body = json.loads(raw.decode(), parse_constant=_not_json)
        if SURROGATE_ESCAPE.search(raw):
            # Python parses half a pair without complaint, and objects only when asked to encode it.
            json.dumps(body, ensure_ascii=False).encode()
    except ValueError as problem:
        raise Refusal(f"The request body is not valid JSON: {problem}") from None
    if not isinstance(body, dict):
        raise Refusal("The request body must be a JSON object")
    return body


def check_fields(request, counting):
    body = request.body
    unlocked = {UNLOCKED_BY.get(beta) for beta in request.betas}
    only(body, (COUNTING if counting else CREATING) | unlocked)
    require(body, ["model", "messages"] if counting else ["model", "messages", "max_tokens"])
    if body.get("compaction") and body.get("context_management"):
        raise Refusal("compaction: cannot be used together with context_management")
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        raise Refusal('tool_choice: type "tool" and "any" are not supported for this model.')
    only(body.get("output_config", {}), {"effort", "format"}, "output_config.")


def check_against_model(request, model):
    """A limit or capability that the model's entry leaves out is not enforced."""
    wanted, limit = request.body.get("max_tokens", 0), model.get("max_tokens")
    if not isinstance(wanted, int) or wanted < 0:
        raise Refusal("max_tokens: Input should be a non-negative integer")
    if limit and wanted > limit:
        allowed = f"which is the maximum allowed number of output tokens for {model['id']}"
        raise Refusal(f"max_tokens: {wanted} > {limit}, {allowed}")
    capabilities = model.get("capabilities")
    effort = request.body.get("output_config", {}).get("effort")
    if effort and effort not in EFFORTS:
        raise Refusal(f"output_config.effort: Input should be one of {EFFORTS}")
    if effort and capabilities and not capabilities["effort"][effort]["supported"]:
        raise Refusal("This model does not support the effort parameter.")
    if "thinking" in request.body:
        _check_thinking(request, capabilities, effort)


def check_tools(tools):
    for index, tool in enumerate(tools):
        if tool.get("type") not in (None, "custom"):
            continue
        path = f"tools.{index}.custom."
        only(tool, TOOL_FIELDS, path)
        require(tool, ["name", "input_schema"], path)
        if not TOOL_NAME.fullmatch(tool["name"]):
            raise Refusal(f"{path}name: String should match pattern '^{TOOL_NAME.pattern}$'")
        if tool["input_schema"].get("type") != "object":
            raise Refusal(f"{path}input_schema.type: Input should be 'object'")
        if tool.get("defer_loading") and tool.get("cache_control"):
            raise Refusal(f"{path}cache_control: cannot be set on a tool with defer_loading=true")
    names = [tool["name"] for tool in tools if "name" in tool]
    if len(set(names)) < len(names):
        raise Refusal("tools: Tool names must be unique.")
    if tools and all(tool.get("defer_loading") for tool in tools):
        raise Refusal("At least one tool must have defer_loading=false. All tools cannot be deferred.")
    if sum(bool(tool.get("strict")) for tool in tools) > MAX_STRICT_TOOLS:
        raise Refusal(f"tools: Too many strict tools. The maximum is {MAX_STRICT_TOOLS}.")


def _check_thinking(request, capabilities, effort):
    config = request.body["thinking"]
    kind = config.get("type")
    if kind not in THINKING_TYPES:
        raise Refusal(f"thinking.type: Input should be one of {THINKING_TYPES}")
    if capabilities and not capabilities["thinking"]["types"][kind]["supported"]:
        raise Refusal(f'"thinking.type.{kind}" is not supported for this model.')
    allowed = {"type", "display"} if kind in ("adaptive", "enabled") else {"type"}
    if "thinking-binding-controls-2026-08-01" in request.betas:
        allowed.add("block_binding")
    if kind == "enabled":
        allowed.add("budget_tokens")
        if not 1024 <= config.get("budget_tokens", 0) < request.body.get("max_tokens", float("inf")):
            raise Refusal("thinking.enabled.budget_tokens: must be at least 1024 and less than max_tokens")
    only(config, allowed, f"thinking.{kind}.")
    if config.get("display") == "updates" and "thinking-display-updates-2026-08-18" not in request.betas:
        raise Refusal(f"thinking.{kind}.display: Input should be 'summarized' or 'omitted'")
    if kind == "between_tools" and effort in ("xhigh", "max"):
        raise Refusal(f'"thinking.type.between_tools" is not supported with effort "{effort}".')


def _not_json(constant):
    raise ValueError(f"unexpected {constant}")
