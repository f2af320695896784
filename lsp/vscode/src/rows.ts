/** One line for each finding, proposal, job and team, in the side view and in pickers alike. */

import { basename } from "node:path";
import { type Command, ThemeColor, ThemeIcon } from "vscode";
import type { Failure, Finding, Job, Proposal, Team } from "./protocol";
import type { Step } from "./setup";
import type { State } from "./state";
import { dollars, inert } from "./text";

export interface Row {
  id: string;
  label: string;
  description: string;
  iconPath: ThemeIcon;
  /** Selects the row's actions in package.json. */
  contextValue: string;
  command?: Command;
  /** What its actions are given. `uri` names the root that they act on. */
  argument?: { uri: string; id?: string; team?: string; member?: string };
  children?: Row[];
}

const ERROR = new ThemeIcon("error", new ThemeColor("problemsErrorIcon.foreground"));
const WARNING = new ThemeIcon("warning", new ThemeColor("problemsWarningIcon.foreground"));
const INFO = new ThemeIcon("info", new ThemeColor("problemsInfoIcon.foreground"));
const BUSY = new ThemeIcon("sync~spin");
const DONE = new ThemeIcon("pass");
const STOPPED = new ThemeIcon("circle-slash");
const MEMBER_ICONS = {
  working: BUSY,
  idle: new ThemeIcon("coffee"),
  dead: ERROR,
  stopped: STOPPED,
  interrupted: WARNING,
};
const TASK_ICONS = {
  pending: new ThemeIcon("circle-large-outline"),
  blocked: new ThemeIcon("lock"),
  in_progress: new ThemeIcon("play-circle"),
  completed: DONE,
};

/** The place and the severity come first, since a narrow view cuts off the end of a row. */
export function findingRow(finding: Finding, state: State): Row {
  const { id, root, path, line, severity, changed, title } = finding;
  const place = [state.nameOf(root), `${basename(path)}:${line}`, severity].filter(Boolean).join(" · ");
  return {
    ...words(`${root} ${id}`, place, title, changed && "changed", path.includes("/") && path),
    iconPath: { critical: ERROR, high: ERROR, medium: WARNING, low: INFO }[severity],
    contextValue: "agentd.finding",
    argument: { id, uri: root },
    command: { title: "Open", command: "agentd.revealFinding", arguments: [finding] },
  };
}

export function stepRow({ title, command, icon }: Step, root: string, state: State): Row {
  return {
    ...words(`${root} ${command}`, title, state.nameOf(root)),
    iconPath: new ThemeIcon(icon, new ThemeColor("textLink.foreground")),
    contextValue: "",
    command: { title, command, arguments: [{ uri: root }] },
  };
}

export function proposalRow(proposal: Proposal, state: State): Row {
  const { id, root, title, stage, partlyTaken, caveat, files, standing } = proposal;
  const argument = { id, uri: root };
  return {
    ...words(id, title, state.nameOf(root), proposal.state, caveat ?? false, files.join(", "), standing, id),
    iconPath: caveat ? WARNING : { working: BUSY, waiting: new ThemeIcon("diff"), applied: DONE }[stage],
    contextValue: `agentd.${stage}${partlyTaken ? ".partly" : ""}${proposal.state === "conflicting" ? ".conflicting" : ""}`,
    argument,
    command: {
      title: "Show",
      command: stage === "working" ? "agentd.transcript" : "agentd.preview",
      arguments: [argument],
    },
  };
}

export function jobRow({ id, root, kind, title, state: stage, status, cost }: Job, state: State): Row {
  return {
    ...words(id, title ? `${kind}: ${title}` : kind, state.nameOf(root), status || stage, dollars(cost)),
    iconPath: stage === "running" ? BUSY : new ThemeIcon("watch"),
    contextValue: "agentd.job",
    argument: { id, uri: root },
    command: { title: "Show Transcript", command: "agentd.transcript", arguments: [{ id, uri: root }] },
  };
}

export function conversationRow({ id, root, title }: Pick<Job, "id" | "root" | "title">, state: State): Row {
  return {
    ...words(`answered ${id}`, title, state.nameOf(root), "answered without a change"),
    iconPath: new ThemeIcon("comment-discussion"),
    contextValue: "agentd.conversation",
    argument: { id, uri: root },
    command: { title: "Show Transcript", command: "agentd.transcript", arguments: [{ id, uri: root }] },
  };
}

export function failureRow({ id, root, kind, title, reason }: Failure, state: State): Row {
  return {
    ...words(`failed ${id}`, `${kind} failed: ${title}`, state.nameOf(root), reason),
    iconPath: ERROR,
    contextValue: "",
    command: { title: "Show Transcript", command: "agentd.transcript", arguments: [{ id, uri: root }] },
  };
}

/** Its members and tasks are its children. A deep review follows a fixed plan, so it can only be stopped whole. */
export function teamRow({
  uri,
  id: team,
  kind,
  title,
  state,
  status,
  cost,
  members,
  tasks,
}: Team & { uri: string }): Row {
  const running = state === "running";
  const memberRows = members.map(({ name, state, status, task, cost }) => ({
    ...words(`${uri} ${team} member ${name}`, name, status, task ? `task ${task}` : false, dollars(cost)),
    iconPath: MEMBER_ICONS[state],
    contextValue: running && kind === "team" && ["working", "idle"].includes(state) ? "agentd.member" : "",
    argument: { uri, team, member: name },
  }));
  const taskRows = tasks.map(({ id, subject, state, status }) => ({
    ...words(`${uri} ${team} task ${id}`, `${id}. ${subject}`, status),
    iconPath: TASK_ICONS[state],
    contextValue: "",
  }));
  // The cost has a row of its own, because each change to the team's row makes VS Code fetch all its children again.
  const costRow = {
    ...words(`${uri} ${team} cost`, dollars(cost), "spent by the whole team"),
    iconPath: new ThemeIcon("credit-card"),
    contextValue: "",
  };
  return {
    ...words(`${uri} ${team}`, team, status, title),
    iconPath: running ? new ThemeIcon("organization") : state === "complete" ? DONE : WARNING,
    contextValue: running ? "agentd.team" : "",
    argument: { uri, team },
    children: [...memberRows, ...taskRows, costRow],
  };
}

function words(id: string, title: string, ...details: (string | false)[]) {
  return { id, label: inert(title), description: inert(details.filter(Boolean).join(" · ")) };
}
