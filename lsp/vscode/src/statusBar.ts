/** The status bar item: what most needs attention, and today's cost. */

import { type Disposable, StatusBarAlignment, ThemeColor, window } from "vscode";
import type { State } from "./state";
import { count, dollars, inert } from "./text";

const ICONS = {
  blocked: "error",
  running: "sync~spin",
  "not-reviewed": "warning",
  unknown: "question",
  reviewed: "shield",
};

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
    const cost = dollars(state.costToday);
    item.text = `$(${icon}) agentd: ${words}${state.repositories.length ? ` · ${cost}` : ""}`;
    item.tooltip = inert(`${state.summary}\nSpent today: ${cost}`);
    item.command = command ?? "workbench.view.extension.agentd";
    item.backgroundColor = warns ? new ThemeColor("statusBarItem.warningBackground") : undefined;
    item.show();
  };
  // The item shows how long a review has run.
  const clock = setInterval(() => state.repositories.some(({ status }) => status.since) && draw(), 1000);
  return [item, state.onChange(draw), { dispose: () => clearInterval(clock) }];
}

function look({ server, pressing, approvals, jobs, failures, findings, proposals }: State): Look {
  if (server === "starting") return { icon: "sync~spin", words: "starting" };
  if (server === "untrusted")
    return { icon: "circle-slash", words: "off until you trust this folder", command: "workbench.trust.manage" };
  if (server !== "running") {
    const words = server === "missing" ? "not found" : "stopped";
    return { icon: "error", words, command: "agentd.restart", warns: true };
  }
  if (!pressing) return { icon: "circle-slash", words: "no repository" };
  if (approvals.length) return { icon: "bell-dot", words: "waiting for you", command: "agentd.respond", warns: true };
  const { state, label, since } = pressing.status;
  const isIncomplete = state === "not-reviewed" && pressing.incomplete !== null;
  const working = jobs.filter(({ kind }) => kind !== "review").length;
  const waiting = proposals.filter(({ stage }) => stage === "waiting").length;
  const parts = [
    working && `${working} running`,
    failures[0] && `${failures[0].kind} failed`,
    isIncomplete ? "review incomplete" : !(since && state === "running") && label,
    since && `reviewing ${elapsed(since)}`,
    findings.length && count(findings.length, "finding"),
    waiting && count(waiting, "proposal"),
  ];
  return {
    icon: working || since ? "sync~spin" : ICONS[state],
    words: parts.filter(Boolean).join(", "),
    warns: isIncomplete || state === "blocked" || failures.length > 0,
  };
}

function elapsed(since: number): string {
  const seconds = Math.max(Math.floor(Date.now() / 1000 - since), 0);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}
