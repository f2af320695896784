"""Signs thinking blocks, and refuses those that come back in a changed conversation.

A signature names the model, the thinking text, the prefix without its thinking, and the thinking block
before. So thinking can be removed from the start, from the end or everywhere, but not from the middle.
"""

from tests.support.model.prompt import digest
from tests.support.model.refusal import Refusal


def sign(model, thought, prefix, previous):
    """`prefix` is the part just before the block; `previous` is the last valid signature, or ""."""
    return ".".join([digest(model), digest(thought), prefix.without_thinking, digest(previous)])


def check_binding(body, parts):
    """Returns the last valid signature, and an `input_transformations` entry for each dropped block."""
    binding = body.get("thinking", {}).get("block_binding") or {}
    previous, dropped = "", []
    for part in parts:
        if part.kind != "thinking":
            continue
        signature, invalid = part.block["signature"], f"{part.path}: Invalid `signature` in `thinking` block"
        fields = signature.split(".")
        if len(fields) != 4 or fields[1] != digest(part.block["thinking"]):
            raise Refusal(invalid)
        model, _, prefix, follows = fields
        if model != digest(body["model"]):
            reason = "model_binding_mismatch"
        elif prefix == part.without_thinking and (not previous or follows == digest(previous)):
            previous = signature
            continue
        elif binding.get("prefix_mismatch_behavior") == "drop_block":
            reason = "prefix_binding_mismatch"
        else:
            raise Refusal(f"{invalid}. The block is bound to a different conversation.")
        dropped.append({"type": "thinking_dropped", "path": part.path, "reason": reason})
    return previous, dropped
