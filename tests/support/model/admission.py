"""Runs every check on a request, in the order in which the API reports problems."""

from dataclasses import dataclass

from tests.support.model import catalog
from tests.support.model.binding import check_binding
from tests.support.model.cache import breakpoints
from tests.support.model.edits import apply_edits, as_understood
from tests.support.model.history import check_history
from tests.support.model.prompt import Part, flatten
from tests.support.model.refusal import Overflow, Refusal
from tests.support.model.strict import check_against_model, check_fields, check_tools

KNOWN = catalog.default_models()


@dataclass(frozen=True)
class Admitted:
    end: Part
    """The last part as it was sent, to which new thinking is bound."""
    parts: list[Part]
    """As the model reads them, after any edits."""
    applied: list[dict]
    marks: list[tuple[int, int]]
    signature: str
    dropped: list[dict]


def admit(request, models, window, paused, counting=False, edits="apply", deferral="apply"):
    """`paused` holds the hash of each conversation that this server ended with pause_turn."""
    body = request.body
    try:
        check_fields(request, counting)
        model = _model(models, body["model"])
        check_against_model(request, model)
        check_tools(body.get("tools", []))
        check_history(request)
        body = as_understood(body, edits, deferral)
        sent = flatten(body)
        parts, applied = apply_edits(body, sent)
        admitted = Admitted(sent[-1], parts, applied, breakpoints(body, parts), *check_binding(body, sent))
    except (AttributeError, KeyError, TypeError) as problem:
        raise Refusal(f"A field is missing or has the wrong type: {problem!r}") from problem
    if counting:
        return admitted
    if body["messages"][-1]["role"] == "assistant" and sent[-1].without_thinking not in paused:
        prefill = "This model does not support assistant message prefill."
        raise Refusal(f"{prefill} The conversation must end with a user message.")
    window = min(window, model.get("max_input_tokens") or window)
    if parts[-1].tokens > window:
        raise Overflow(f"prompt is too long: {parts[-1].tokens} tokens > {window} maximum")
    return admitted


def _model(models, id):
    if models is None:
        return catalog.find(KNOWN, id) or {"id": id}
    model = catalog.find(models, id)
    if not model or model.get("lifecycle") == "retired":
        raise Refusal(f"model: {id}", 404)
    return model
