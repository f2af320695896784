/** The side view's three lists. */

import { type Disposable, window } from "vscode";
import { findingRow, jobRow, proposalRow, type Row } from "./rows";
import type { State } from "./state";
import { count, inert } from "./text";

export function sideView(state: State): Disposable[] {
  const list = (id: string, getChildren: () => Row[]) =>
    window.createTreeView<Row>(id, {
      treeDataProvider: {
        onDidChangeTreeData: state.onChange,
        getChildren,
        getTreeItem: (row) => ({ ...row, tooltip: `${row.label}\n${row.description}` }),
      },
    });
  const findings = list("agentd.findingsView", () => state.findings.map(findingRow));
  return [
    findings,
    list("agentd.proposalsView", () => state.proposals.map(proposalRow)),
    list("agentd.jobsView", () => state.jobs.map(jobRow)),
    state.onChange(() => {
      const value = state.findings.length;
      findings.badge = { value, tooltip: count(value, "finding") };
      findings.message = caveat(state);
    }),
  ];
}

/** Why the list may be shorter than the truth. */
function caveat({ repositories, incomplete }: State): string | undefined {
  if (repositories.some((each) => !each.connected)) return "Not connected to the daemon.";
  return incomplete.length ? inert(`The last review is incomplete: ${incomplete.join("; ")}`) : undefined;
}
