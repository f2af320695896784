"""The models on offer, in the shape of the Models API."""

THINKING_TYPES = ("adaptive", "between_tools", "disabled", "enabled")
EFFORTS = ("low", "medium", "high", "xhigh", "max")


def default_models():
    retired = {"lifecycle": "retired", "deprecated_at": _day("2026-09-30"), "retires_at": _day("2026-11-30")}
    return [
        _model("sonnet", "5.6", "2026-12-15", "adaptive", "between_tools"),
        _model("haiku", "5.5", "2026-10-20", "adaptive", "disabled"),
        _model("sonnet", "5.5", "2026-09-28", "adaptive", "between_tools"),
        _model("opus", "5.5", "2026-09-22", "adaptive"),
        _model("haiku", "4.5", "2025-10-15", "enabled", "disabled"),
        _model("sonnet", "4.5", "2025-09-29", "enabled", "disabled") | retired,
    ]


def find(models, id):
    return next((model for model in models if model["id"] == id), None)


def page(models, query):
    """One page of the list. Retired models appear only on request."""
    stages = query.get("lifecycle[]", ["active", "deprecated"])
    listed = [model for model in models if model.get("lifecycle", "active") in stages]
    if "after_id" in query:
        listed = listed[listed.index(find(listed, query["after_id"][0])) + 1 :]
    data = listed[: int(query.get("limit", [20])[0])]
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {"data": data, "has_more": len(data) < len(listed), "first_id": first, "last_id": last}


def _model(line, version, released, *thinking):
    current = "adaptive" in thinking
    yes, if_current = {"supported": True}, {"supported": current}
    everywhere = ("batch", "citations", "code_execution", "image_input", "pdf_input", "structured_outputs")
    edits = {"clear_thinking_20251015": yes, "clear_tool_uses_20250919": yes, "compact_20260112": if_current}
    return {
        "type": "model",
        "id": f"claude-{line}-{version.replace('.', '-')}",
        "display_name": f"Claude {line.title()} {version}",
        "line": line,
        "lifecycle": "active",
        "created_at": _day(released),
        "deprecated_at": None,
        "retires_at": None,
        "max_input_tokens": 1_000_000 if current else 200_000,
        "max_tokens": 128_000 if current else 64_000,
        "capabilities": {
            **dict.fromkeys(everywhere, yes),
            "async_tools": if_current,
            "context_management": yes | edits,
            "effort": if_current | dict.fromkeys(EFFORTS, if_current),
            "server_tools": yes | {"code_execution": yes, "web_search": yes},
            "thinking": yes | {"types": {kind: {"supported": kind in thinking} for kind in THINKING_TYPES}},
        },
    }


def _day(date):
    return f"{date}T00:00:00Z"
