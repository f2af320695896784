/** The status bar item: what most needs attention, and today's cost. */

import { type Disposable, StatusBarAlignment, ThemeColor, window } from "vscode";
import type { State } from "./state";
import { count, dollars, inert } from "./text";

interface Look {
  icon: string;
  words: string;
  command?: string;
  warns?: boolean;
}

export function statusBar(state: State): Disposable[] {
  const item = window.createStatusBarItem("status", StatusBarAlignment.Left);
  item.name = "agentd";
  const draw = () => {
    const { icon, words, command, warns } = look(state);
    const cost = dollars(state.repositories.reduce((sum, each) => sum + each.costToday, 0));
    item.text = `$(${icon}) agentd: ${words}${state.repositories.length ? ` · ${cost}` : ""}`;
    item.tooltip = inert([...state.incomplete, `Spent today: ${cost}`].join("\n"));
    item.command = command ?? "workbench.view.extension.agentd";
    item.backgroundColor = warns ? new ThemeColor("statusBarItem.warningBackground") : undefined;
    if (state.server === "running" && !state.repositories.length) item.hide();
    else item.show();
  };
  return [item, state.onChange(draw)];
}

function look({ server, repositories, approvals, jobs, incomplete, findings, proposals }: State): Look {
  if (server === "starting") return { icon: "sync~spin", words: "starting" };
  if (server !== "running") {
    const words = server === "missing" ? "not found" : "stopped";
    return { icon: "error", words, command: "agentd.restart", warns: true };
  }
  if (approvals.length) return { icon: "bell-dot", words: "waiting for you", command: "agentd.respond", warns: true };
  if (jobs.length) return { icon: "sync~spin", words: `${jobs.length} running` };
  if (incomplete.length) return { icon: "warning", words: "review incomplete", warns: true };
  const ready = proposals.filter((each) => each.state === "ready").length;
  const open = [findings.length && count(findings.length, "finding"), ready && count(ready, "proposal")];
  const quiet = repositories.some((each) => each.connected) ? "idle" : "asleep";
  return { icon: "shield", words: open.filter(Boolean).join(", ") || quiet };
}
