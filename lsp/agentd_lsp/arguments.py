"""Read the parts of a command's argument, and turn the editor's places into the daemon's."""

from __future__ import annotations

from agentd.errors import UsageError
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link


def id_in(argument: Json) -> str:
    if not argument.get("id"):
        raise UsageError("the command needs an id")
    return str(argument["id"])


def instruction_in(argument: Json) -> str:
    return str(argument.get("instruction") or "")


def selection_in(editor: Editor, argument: Json) -> Json:
    try:
        [(link, path)] = filter(None, [editor.locate(argument["uri"])])
        if editor.is_stale(link, path):
            raise UsageError(f"{path} has changed on disk", "Reload it, and select the code again.")
        start, end = (argument["range"][side] for side in ("start", "end"))
        # A selection of whole lines ends at the start of the next.
        last = end["line"] + (end["character"] > 0 or end["line"] == start["line"])
        return {"kind": "selection", "path": path, "line": start["line"] + 1, "end_line": last}
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError("the command needs a selection in a file of the repository") from error


def cursor_in(editor: Editor, link: Link, argument: Json) -> Json | None:
    """Return where an instruction was given, if that is a file of this checkout or of a proposal opened from it."""
    match argument.get("cursor"):
        case {"uri": str(uri), "line": int(line)}:
            found = editor.locate(uri) or editor.locate_opened(uri)
            if found and found[0] is link and not (link.root / found[1]).is_dir():
                return {"path": found[1], "line": max(line, 0) + 1}
    return None
