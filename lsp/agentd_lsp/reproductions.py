"""Prove a finding, show the test that reproduces it, and offer to keep that test with the fix."""

from __future__ import annotations

from lsprotocol import types

from agentd.errors import UsageError
from agentd.protocol import Finding
from agentd_lsp import details, jobs
from agentd_lsp.arguments import id_in
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.markdown import inline
from agentd_lsp.notices import NextStep, offer


async def prove(editor: Editor, link: Link, argument: Json) -> bool:
    params = {"id": id_in(argument)}

    async def run() -> None:
        answer = await jobs.run(editor, link, "proving", "prove", params)
        value, finding = answer["value"], Finding.model_validate(answer["value"]["finding"])
        verdict = f"{'Proven' if finding.evidence == 'proven' else 'Not proven'}. {value['result']}"
        if value["status"] == "incomplete":
            editor.say(f"proving is incomplete: {value['reason']}", types.MessageType.Warning)
        elif finding.proof:
            await _show(editor, link, finding, verdict)
        else:
            editor.say(verdict)

    editor.start(run())
    return True


async def show(editor: Editor, link: Link, argument: Json) -> bool:
    finding = Finding.model_validate((await link.call("findings", {"id": id_in(argument)}))["value"])
    await _show(editor, link, finding, finding.title)
    return True


async def _show(editor: Editor, link: Link, finding: Finding, lead: str) -> None:
    if finding.proof is None:
        raise UsageError("that finding has no reproduction", "Prove it first.")
    files = (await link.call("reproduction", {"id": finding.id}))["value"]
    text = f"{inline(lead)}\n\n{details.of_reproduction(finding.proof, files)}"
    if not await editor.show(f"Reproduction of {finding.id}", text, "md"):
        editor.say(lead)
    keep = NextStep("Fix and Keep the Test", "fixWithTest", {"id": finding.id})
    offer(editor, link, "A fix can add this reproduction to your tests.", keep)
