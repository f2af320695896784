"""Show a proposal, and work out which of its files and hunks the user has pointed at."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from agentd.errors import UsageError
from agentd.protocol.proposals import PreviewHunk, ProposalPreview
from agentd_lsp import details
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.markdown import to_html
from agentd_lsp.state import proposal_row

_VIEWS_KEPT = 50
_FILE_MODE = re.compile(r"(new|deleted) file mode ")
_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


@dataclass(frozen=True)
class ShownPart:
    """A hunk, or with no `hunk` a file that can only be taken whole."""

    path: str
    hunk: PreviewHunk | None = None

    def touches(self, side: str, first: int, last: int) -> bool:
        """Tell whether some lines of one side of its file reach it. A gap is reached from either neighbour."""
        if (hunk := self.hunk) is None:
            return True
        line, size = (hunk.before_line, hunk.before_count) if side == "before" else (hunk.after_line, hunk.after_count)
        return first < line + size and line <= last if size else first <= line <= last + 1


@dataclass(frozen=True)
class PatchLine:
    paths: list[str]
    """The file that it is about. A rename has two."""
    changes: list[ShownPart]
    is_header: bool = False


@dataclass(frozen=True)
class View:
    """What one preview showed. Lines are read against this, so that a later revision is never taken unseen."""

    proposal: str
    parts: list[ShownPart]
    patch: list[PatchLine]

    def chosen(self, argument: Json) -> Json:
        """Return the `paths` and `hunks` that an argument of `agentd.take` points at."""
        match argument:
            case {"first": int(first), "last": int(last), "path": str(path)}:
                paths, side = [path], str(argument.get("side"))
                parts = [part for part in self.parts if part.path == path and part.touches(side, first, last)]
            case {"first": int(first), "last": int(last)}:
                lines = self.patch[max(first - 1, 0) : max(last, 0)]
                paths = [path for line in lines for path in line.paths]
                parts = [part for line in lines for part in line.changes]
                if len(lines) == 1 and lines[0].is_header:
                    parts = self._parts_of(paths)
            case _:
                raise UsageError("the command needs lines of a preview")
        if argument.get("wholeFile"):
            parts = self._parts_of(paths)
        if not parts:
            raise UsageError("there is no change here", "Put the cursor on a changed line.")
        if argument.get("allBut") and not (parts := [part for part in self.parts if part not in parts]):
            raise UsageError("the proposal has no other change")
        return {
            "paths": list(dict.fromkeys(part.path for part in parts if not part.hunk)),
            "hunks": list(dict.fromkeys(part.hunk.id for part in parts if part.hunk)),
        }

    def _parts_of(self, paths: list[str]) -> list[ShownPart]:
        return [part for part in self.parts if part.path in paths]


_views: dict[int, View] = {}
_view_numbers = count(1)


def view_in(argument: Json) -> View:
    if (view := _views.get(argument.get("view") or 0)) is None or view.proposal != argument.get("id"):
        raise UsageError("nothing was changed, as this is no current preview of the proposal", "Preview it again.")
    return view


async def preview(editor: Editor, link: Link, proposal_id: str, other: str | None = None) -> Json:
    """Return what a proposal changes, or with `other`, how the result of that one differs from its own."""
    await editor.save_opened(link)
    answer = await link.fetch("preview", id=proposal_id, other=other, buffers=editor.buffers(link))
    found = ProposalPreview.model_validate(answer)
    patch = re.sub(r"\nindex [^\n]*", "", found.patch.replace("\r\n", "\n"))
    files = [
        file.model_dump(exclude={"hunks"})
        | {"uri": editor.uri(link, file.path), "line": _end_of_first_change(file.hunks)}
        for file in found.files
    ]
    shown = proposal_row(link, await link.brief_of(proposal_id), found.standing)
    shown |= {"other": other, "view": None, "text": found.text, "patch": patch, "files": files}
    if not other:
        view = _view_of(found, patch)
        warnings = [f"Take care: {shown['caveat']}."] if shown["caveat"] else []
        markdown = details.of_proposal(found.proposal, warnings, found.standing, _whole_file_changes(view, patch))
        text = "\n\n".join([*warnings, found.text])
        shown |= {"view": _remember(view), "text": text, "markdown": markdown, "html": to_html(markdown)}
    if not editor.is_ours and not await editor.show(f"agentd {found.id}", f"{shown['text']}\n\n{patch}", "diff"):
        editor.say(f"This editor cannot show a preview. Run `agentd diff {found.id}`.")
    return shown


def _view_of(found: ProposalPreview, patch: str) -> View:
    parts = [ShownPart(file.path, hunk) for file in found.files for hunk in file.hunks]
    parts += [ShownPart(file.path) for file in found.files if not file.hunks]
    return View(found.id, parts, list(_patch_lines(patch, parts)))


def _remember(view: View) -> int:
    """Keep a view in place of the oldest, and return the number by which a client names it."""
    number = next(_view_numbers)
    _views[number] = view
    _views.pop(number - _VIEWS_KEPT, None)
    return number


def _whole_file_changes(view: View, patch: str) -> dict[str, str]:
    """Return `new` or `deleted` for each file that is so, by its path."""
    modes = zip(view.patch, map(_FILE_MODE.match, patch.split("\n")), strict=True)
    return {path: mode[1] for line, mode in modes if mode for path in line.paths}


def _end_of_first_change(hunks: list[PreviewHunk]) -> int:
    return max(hunks[0].after_line + hunks[0].after_count - 1, 1) if hunks else 1


def _patch_lines(patch: str, parts: list[ShownPart]) -> Iterator[PatchLine]:
    """Say of every line of a patch which file it is about, and which change it shows."""
    paths: list[str] = []
    hunks: list[ShownPart] = []
    whole: list[ShownPart] = []
    numbers: dict[str, int] = {}
    for line in patch.split("\n"):
        if line.startswith("diff --git "):
            paths, numbers = _paths_in(line, parts), {}
            hunks = [part for part in parts if part.path in paths and part.hunk]
            whole = [part for part in parts if part.path in paths and not part.hunk]
        elif header := _HUNK_HEADER.match(line):
            numbers = {"before": int(header[1]), "after": int(header[2])}
        elif numbers and line[:1] in ("-", "+"):
            side = "before" if line[0] == "-" else "after"
            yield PatchLine(paths, whole or [part for part in hunks if _holds(part, side, numbers[side])])
            numbers[side] += 1
            continue
        elif line.startswith(" "):
            numbers = {side: number + 1 for side, number in numbers.items()}
        yield PatchLine(paths, whole, is_header=not numbers)


def _holds(part: ShownPart, side: str, line: int) -> bool:
    assert part.hunk
    has_lines = part.hunk.before_count if side == "before" else part.hunk.after_count
    return bool(has_lines) and part.touches(side, line, line)


def _paths_in(header: str, parts: list[ShownPart]) -> list[str]:
    """Return the paths in a `diff --git` line, where git puts a name with odd characters in quotes."""

    def unquoted(quoted: re.Match[str]) -> str:
        return codecs.escape_decode(quoted[1].encode(errors="replace"))[0].decode(errors="replace")

    header = re.sub(r'"((?:\\.|[^"\\])*)"', unquoted, header)
    paths = dict.fromkeys(part.path for part in parts)
    return [path for path in paths if header.startswith(f"diff --git a/{path} b/") or header.endswith(f" b/{path}")]
