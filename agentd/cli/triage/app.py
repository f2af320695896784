"""The screen of `agentd triage`: its layout, its keys and its filters."""

from __future__ import annotations

import asyncio
import time
from itertools import groupby

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from agentd.cli.triage import render
from agentd.cli.triage.actions import Actions, Declined
from agentd.cli.triage.dialogs import Dialog, Pick
from agentd.cli.triage.state import TriageState
from agentd.errors import AgentdError
from agentd.paths import Location
from agentd.protocol import SEVERITIES, Finding, Severity
from agentd.terminal import one_line, visible

_KEYS = Text("\n").join(
    [
        render.keys(f="fix", s="take suggestion", p="proposal", d="dismiss", r="restore", e="edit"),
        render.keys(Space="scroll", b="branch", v="severity", h="show closed", q="quit"),
    ]
)
_ACTIONS = {
    "down,j": "move('cursor_down')",
    "up,k": "move('cursor_up')",
    "pagedown": "move('page_down')",
    "pageup": "move('page_up')",
    "home": "move('first')",
    "end": "move('last')",
    "space": "turn_page(1)",
    "backspace": "turn_page(-1)",
    **{key: f"act('{key}')" for key in ("f", "s", "p", "d", "r", "e", "w", "b", "ctrl+r")},
    "v": "next_severity",
    "h": "toggle_closed",
    "q": "quit",
    "ctrl+c": "interrupt",
}
_DIALOG_SECONDS = 2


class Triage(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    #counts { height: 1; padding: 0 1; background: $primary-background; }
    #status { max-height: 2; padding: 0 1; color: $text-muted; }
    #findings { width: 42%; max-width: 70; height: 100%; text-wrap: nowrap; text-overflow: ellipsis; }
    #findings > .option-list--option-disabled { color: $text; }
    #findings > .option-list--option-highlighted { background: $primary 35%; }
    #pane { padding: 0 1; border-left: solid $primary-background; }
    #findings, #pane { scrollbar-size-vertical: 1; }
    #request { height: 1; padding: 0 1; background: $warning; color: auto; }
    #message { max-height: 6; padding: 0 1; }
    #keys { padding: 0 1; background: $primary-background; }
    """
    # With priority, a key takes effect before the next one is routed, so keys that are typed ahead stay in order.
    BINDINGS = [Binding(keys, action, priority=True) for keys, action in _ACTIONS.items()]

    def __init__(self, location: Location, *, branch: str | None, severity: Severity) -> None:
        super().__init__()
        self.state = TriageState(location, self._redraw)
        self._actions = Actions(self, self.state)
        self._branch, self._severity, self._with_closed = branch, severity, False
        self._list = OptionList(id="findings", compact=True, markup=False)
        self._pane = VerticalScroll(id="pane", can_focus=False)
        names = ("counts", "status", "details", "request", "message")
        self._texts = {name: Static(id=name, markup=False) for name in names}
        self._rows: list[tuple[str | None, Text]] = []
        self._shown: object = ()

    def compose(self) -> ComposeResult:
        yield from (self._texts["counts"], self._texts["status"])
        with Horizontal():
            yield self._list
            with self._pane:
                yield self._texts["details"]
        yield from (self._texts["request"], self._texts["message"], Static(_KEYS, id="keys"))

    def on_mount(self) -> None:
        self._say("")
        self._redraw()
        self.run_worker(self.state.follow())

    def on_option_list_option_highlighted(self) -> None:
        self._draw_details()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Leave every key but Ctrl-C to a dialog that is open."""
        return action == "interrupt" or not isinstance(self.screen, Dialog)

    def action_interrupt(self) -> None:
        self.exit()

    async def action_move(self, how: str) -> None:
        await self._list.run_action(how)

    def action_turn_page(self, pages: int) -> None:
        self._pane.scroll_relative(y=pages * (self._pane.size.height - 1), animate=False)

    def action_next_severity(self) -> None:
        self._severity = SEVERITIES[SEVERITIES.index(self._severity) - 1]
        self._redraw()

    def action_toggle_closed(self) -> None:
        self._with_closed = not self._with_closed
        self._redraw()

    async def action_act(self, key: str) -> None:
        """Start what a key does beside the screen, which goes on taking keys and updates meanwhile."""
        self._say("")
        worker = self.run_worker(self._act(key, self._selected()))
        # What is typed next belongs to the dialog: the `f` of a reason must not start a fix.
        deadline = time.monotonic() + (_DIALOG_SECONDS if key in ("d", "w", "b", "p") else 0)
        while time.monotonic() < deadline and not (worker.is_finished or self._dialog_takes_keys()):
            await asyncio.sleep(0.01)

    def _dialog_takes_keys(self) -> bool:
        return isinstance(self.screen, Dialog) and self.screen.focused is not None

    async def _act(self, key: str, finding: Finding | None) -> None:
        try:
            said = await self._action_for(key, finding)
        except Declined:
            return
        except AgentdError as error:
            self._say(error.in_full, "red")
            return
        self._say(said)
        if finding and finding.state == "open" and key in ("d", "p"):
            self._move_on_from(finding.id)

    async def _action_for(self, key: str, finding: Finding | None) -> str:
        match key:
            case "b":
                return await self._pick_branch()
            case "w":
                return await self._actions.answer_request()
            case "p":
                return await self._actions.show_proposal(finding)
            case "ctrl+r":
                await self.state.call("status", {})
                return ""
            case "f" | "s" if finding:
                return await self._actions.fix(finding, suggestion=key == "s")
            case "d" if finding:
                return await self._actions.dismiss(finding)
            case "r" if finding:
                return await self._actions.restore(finding)
            case "e" if finding:
                return await self._actions.edit(finding)
        return "No finding is selected."

    async def _pick_branch(self) -> str:
        findings = self.state.listed(None, self._severity, with_closed=self._with_closed)
        names = sorted({name for finding in findings for name in self.state.branches_of(finding)})
        choices = [("", "every branch"), *zip(names, names, strict=True)]
        self._branch = await self._actions.ask(Pick("Show the findings of:", choices)) or None
        self._redraw()
        return ""

    def _selected(self) -> Finding | None:
        option = self._list.highlighted_option
        return self.state.findings.get(option.id or "") if option else None

    def _move_on_from(self, finding_id: str) -> None:
        """Go to the next open finding if this one is still selected, and is dealt with."""
        if (selected := self._selected()) and selected.id == finding_id and not self._needs_user(selected):
            self._select_open(start=self._list.highlighted or 0)

    def _select_open(self, start: int) -> None:
        for position in (*range(start, len(self._rows)), *range(start)):
            if (finding := self.state.findings.get(self._rows[position][0] or "")) and self._needs_user(finding):
                self._list.highlighted = position
                return

    def _needs_user(self, finding: Finding) -> bool:
        proposal = self.state.proposal_for(finding)
        return finding.state == "open" and (proposal is None or proposal.waiting)

    def _say(self, text: str, style: str = "") -> None:
        self._show("message", Text(visible(text), style))

    def _show(self, name: str, text: Text) -> None:
        self._texts[name].update(text)
        self._texts[name].display = bool(text)

    def _redraw(self) -> None:
        state = self.state
        listed = state.listed(self._branch, self._severity, with_closed=self._with_closed)
        self._draw_list(listed)
        self._draw_details()
        self._show("counts", self._counts(listed))
        jobs = [f"Running {job.kind}: {job.status}" for job in state.overview.jobs if job.kind != "review"]
        status = one_line(state.problem or " ".join([state.status, "; ".join(jobs)]))
        self._show("status", Text(status or " ", "yellow" if state.problem else ""))
        # A request never opens by itself, or a key that was meant for something else could answer it.
        approval, _ = next(iter(state.overview.approvals), (None, ""))
        wish = approval and ("has a question" if approval.kind == "question" else f"wants to use {approval.tool}")
        self._show("request", Text(one_line(f"An agent {wish}. Press w to answer.") if wish else "", "bold"))

    def _counts(self, listed: list[Finding]) -> Text:
        shown, everywhere = (
            sum(finding.state == "open" for finding in findings) for findings in (listed, self.state.findings.values())
        )
        facts = [f"{shown:,} open" if shown == everywhere else f"{shown:,} of {everywhere:,} open"]
        facts.append(self._branch or "every branch")
        facts.append("every severity" if self._severity == SEVERITIES[-1] else f"{self._severity} or graver")
        return Text.assemble(("agentd triage  ", "bold"), one_line(" · ".join(facts)))

    def _draw_list(self, listed: list[Finding]) -> None:
        state = self.state
        rows: list[tuple[str | None, Text]] = []
        for branches, findings in groupby(listed, state.branches_of):
            rows.append((None, render.heading(branches)))
            for finding in findings:
                is_fixing = finding.id in state.fixing
                rows.append((finding.id, render.row(finding, state.proposal_for(finding), is_fixing=is_fixing)))
        if rows == self._rows:
            return
        selected, self._rows, ids = self._selected(), rows, [name for name, _ in rows]
        scrolled = self._list.scroll_y
        self._list.set_options(Option(text, id=name, disabled=name is None) for name, text in rows)
        self._list.scroll_to(y=scrolled, animate=False, immediate=True)
        if selected and selected.id in ids:
            self._list.highlighted = ids.index(selected.id)
        elif rows:
            self._list.highlighted = 1
            self._select_open(start=0)

    def _draw_details(self) -> None:
        finding = self._selected()
        proposal = self.state.proposal_for(finding) if finding else None
        if (shown := (finding, proposal, self.state.problem)) == self._shown:
            return
        self._shown = shown
        nothing = (
            "" if self.state.problem else "No open findings match." if self.state.seen_open else "No open findings."
        )
        self._texts["details"].update(render.details(finding, proposal) if finding else nothing)
        self._pane.scroll_home(animate=False)
