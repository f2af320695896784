/** One line for each finding, proposal, job and team, in the side view and in pickers alike. */

import { type Command, Range, ThemeColor, ThemeIcon, Uri } from "vscode";
import type { Finding, Job, Proposal, Team } from "./protocol";
import { dollars, inert } from "./text";

export interface Row {
  id: string;
  label: string;
  description: string;
  iconPath: ThemeIcon;
  /** Selects the row's actions in package.json. */
  contextValue: string;
  command?: Command;
  /** What its actions are given, if that is not its id. */
  argument?: { uri: string; team: string; member?: string };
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

export function findingRow({ id, uri, path, line, severity, evidence, title }: Finding): Row {
  const selection = new Range(line - 1, 0, line - 1, 0);
  return {
    ...words(id, title, `${path}:${line}`, severity, evidence),
    iconPath: { critical: ERROR, high: ERROR, medium: WARNING, low: INFO }[severity],
    contextValue: "agentd.finding",
    command: { title: "Open", command: "vscode.open", arguments: [Uri.parse(uri), { selection }] },
  };
}

export function proposalRow({ id, title, state, partial, failing, files }: Proposal): Row {
  const ready = partial || failing ? WARNING : new ThemeIcon("diff");
  return {
    ...words(id, title, state, partial && "unfinished", failing && "checks fail", files.join(", ")),
    iconPath: { working: BUSY, ready, applied: DONE }[state],
    contextValue: `agentd.${state}`,
    command: state === "working" ? undefined : { title: "Preview", command: "agentd.preview", arguments: [{ id }] },
  };
}

export function jobRow({ id, kind, title, state, status, cost }: Job): Row {
  return {
    ...words(id, title ? `${kind}: ${title}` : kind, status || state, dollars(cost)),
    iconPath: state === "running" ? BUSY : new ThemeIcon("watch"),
    contextValue: "agentd.job",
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
  return {
    ...words(`${uri} ${team}`, team, status, dollars(cost), title),
    iconPath: running ? new ThemeIcon("organization") : state === "complete" ? DONE : WARNING,
    contextValue: running ? "agentd.team" : "",
    argument: { uri, team },
    children: [...memberRows, ...taskRows],
  };
}

function words(id: string, title: string, ...details: (string | false)[]) {
  return { id, label: inert(title), description: inert(details.filter(Boolean).join(" · ")) };
}
