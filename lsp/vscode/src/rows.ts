/** One line for each finding, proposal and job, in the side view and in pickers alike. */

import { type Command, Range, ThemeColor, ThemeIcon, Uri } from "vscode";
import type { Finding, Job, Proposal } from "./protocol";
import { dollars, inert } from "./text";

export interface Row {
  id: string;
  label: string;
  description: string;
  iconPath: ThemeIcon;
  /** Selects the row's actions in package.json. */
  contextValue: string;
  command?: Command;
}

const ERROR = new ThemeIcon("error", new ThemeColor("problemsErrorIcon.foreground"));
const WARNING = new ThemeIcon("warning", new ThemeColor("problemsWarningIcon.foreground"));
const INFO = new ThemeIcon("info", new ThemeColor("problemsInfoIcon.foreground"));
const BUSY = new ThemeIcon("sync~spin");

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
    iconPath: { working: BUSY, ready, applied: new ThemeIcon("pass") }[state],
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

function words(id: string, title: string, ...details: (string | false)[]) {
  return { id, label: inert(title), description: inert(details.filter(Boolean).join(" · ")) };
}
