"""Review code or prove a finding, and say what came of it. The findings themselves arrive as diagnostics."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from lsprotocol import types

from agentd.errors import AgentdError, UsageError
from agentd.protocol import Finding
from agentd.terminal import counted
from agentd_lsp import details, jobs
from agentd_lsp.arguments import id_in, selection_in
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.markdown import inline
from agentd_lsp.notices import LOG_IN, SHOW_FINDINGS, NextStep

_SCOPES: dict[str, tuple[str, Json]] = {
    "staged": ("staged changes", {"kind": "staged"}),
    "uncommitted": ("uncommitted changes", {"kind": "uncommitted"}),
    "branch": ("the branch", {"kind": "unpushed"}),
    "last": ("the last commit", {"kind": "revision", "revision": "HEAD"}),
}
"""The user's words and the daemon's scope for each scope that an editor can name."""
_DISPUTES_NAMED = 3
_AFTER_SAVE_SECONDS = 1
_LOOK_AGAIN_SECONDS = 1


async def review(editor: Editor, link: Link, argument: Json) -> bool:
    """Return whether a review has begun."""
    name = str(argument.get("scope", "uncommitted"))
    if name in _SCOPES:
        title, scope = _SCOPES[name]
    elif name != "unread":
        raise UsageError(f"there is no scope {name!r}", "Use staged, uncommitted, branch, last or unread.")
    elif (status := await link.current_status()).unread:
        title, scope = "the unread commits", status.unread.model_dump()
    else:
        editor.say(status.text)
        return False
    editor.start(_review(editor, link, title, scope, argument.get("depth")))
    return True


async def review_selection(editor: Editor, link: Link, argument: Json) -> None:
    editor.start(_review(editor, link, "the selection", selection_in(editor, argument), argument.get("depth")))


class ReviewOnSave:
    """Reviews the uncommitted work after a save, if the user has turned that on."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._is_on = False
        self._timers: dict[Link, asyncio.TimerHandle] = {}

    def configure(self, options: object) -> None:
        if isinstance(options, dict) and "reviewOnSave" in options:
            self._is_on = options["reviewOnSave"] is True

    def note_save(self, uri: str) -> None:
        if self._is_on and (found := self._editor.locate(uri)):
            link = found[0]
            if link in self._timers:  # "Save all" is one review.
                self._timers[link].cancel()
            self._timers[link] = asyncio.get_running_loop().call_later(_AFTER_SAVE_SECONDS, self._review, link)

    def _review(self, link: Link) -> None:
        """Start the review. It has no closing message, since nobody asked for it just now."""
        title, scope = _SCOPES["uncommitted"]
        self._editor.start(_run(self._editor, link, title, scope))


async def _run(editor: Editor, link: Link, title: str, scope: Json, depth: str | None = None) -> Json:
    for path in set(editor.unsaved(link)) - link.held:
        link.held.add(path)
        editor.start(_hold_while_unsaved(editor, link, path))
    answer = await jobs.run(editor, link, f"reviewing {title}", "review", {"scope": scope, "depth": depth})
    return dict(answer["value"])


async def _hold_while_unsaved(editor: Editor, link: Link, path: str) -> None:
    """Let the daemon know for how long a file has unsaved text, which a failed review warns of until it is gone."""

    async def hold() -> None:
        with suppress(AgentdError):  # The daemon has ended, and its warnings with it.
            await link.fetch("hold_unsaved", path=path)

    holding = editor.start(hold())
    while editor.unsaved(link, [path]) and not holding.done():
        await asyncio.wait([holding], timeout=_LOOK_AGAIN_SECONDS)
    holding.cancel()
    link.held.discard(path)


async def _review(editor: Editor, link: Link, title: str, scope: Json, depth: str | None) -> None:
    found = await _run(editor, link, title, scope, depth)
    count = len(found["findings"])
    # What the advocate has refuted gets no diagnostic to carry the disagreement.
    if disputed := [finding for finding in found["refuted"] if finding.get("disagreements")]:
        disputes = (
            f"{finding['path']}:{finding['line']}: {finding['disagreements'][-1]['summary']}"
            for finding in disputed[:_DISPUTES_NAMED]
        )
        editor.say(f"The review set aside {counted(len(disputed), 'disputed finding')}. {' '.join(disputes)}")
    if found["status"] == "incomplete":
        so_far = f" It has {counted(count, 'finding')} so far." if count else ""
        message = f"The review is incomplete: {found['reason'].rstrip('.')}.{so_far}"
        editor.offer(link, message, SHOW_FINDINGS, types.MessageType.Warning)
    elif found["status"] == "checks-only" and found["coverage"]:
        checked = f"The built-in checks found {counted(count, 'problem') if count else 'nothing'}."
        if (await link.current_status()).credentials:
            editor.warn(f"No model has read {title}. {checked}")
        else:  # Only an error stays on the screen until it is answered.
            message = f"No model has read {title}, as there is no API key. {checked}"
            editor.offer(link, message, LOG_IN, types.MessageType.Error)
    elif count:
        message = f"There {'is' if count == 1 else 'are'} {counted(count, 'finding')} in {title}."
        editor.offer(link, message, SHOW_FINDINGS)
    else:
        outcome = "There are no findings" if found["coverage"] else "There is nothing to review"
        status = await link.current_status()  # A clean review of one part does not mean that all is well.
        editor.say(f"{outcome} in {title}. {'' if status.state == 'reviewed' else status.text}".strip())


async def prove(editor: Editor, link: Link, argument: Json) -> None:
    editor.start(_prove(editor, link, id_in(argument)))


async def _prove(editor: Editor, link: Link, finding_id: str) -> None:
    value = (await jobs.run(editor, link, "proving", "prove", {"id": finding_id}))["value"]
    finding = Finding.model_validate(value["finding"])
    verdict = f"{'Proven' if finding.evidence == 'proven' else 'Not proven'}. {value['result']}"
    if value["status"] == "incomplete":
        jobs.report_unfinished(editor, link, value)
    elif finding.proof:
        await _show_reproduction(editor, link, finding, verdict)
    else:
        editor.say(verdict)


async def reproduction(editor: Editor, link: Link, argument: Json) -> None:
    finding = Finding.model_validate(await link.fetch("findings", id=id_in(argument)))
    await _show_reproduction(editor, link, finding, finding.title)


async def _show_reproduction(editor: Editor, link: Link, finding: Finding, lead: str) -> None:
    if finding.proof is None:
        raise UsageError("that finding has no reproduction", "Prove it first.")
    files = await link.fetch("reproduction", id=finding.id)
    text = f"{inline(lead)}\n\n{details.of_reproduction(finding.proof, files)}"
    if not await editor.show(f"Reproduction of {finding.id}", text, "md"):
        editor.say(lead)
    keep = NextStep("Fix and Keep the Test", "fixWithTest", {"id": finding.id})
    editor.offer(link, "A fix can add this reproduction to your tests.", keep)
