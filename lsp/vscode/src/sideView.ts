/** The side view's three lists. */

import { type Disposable, EventEmitter, type TreeView, window } from "vscode";
import { findingRow, jobRow, proposalRow, type Row } from "./rows";
import type { State } from "./state";
import { count, inert } from "./text";

export function sideView(state: State): Disposable[] {
  const findings = list(state, "agentd.findingsView", () => state.findings.map(findingRow));
  return [
    findings,
    list(state, "agentd.proposalsView", () => state.proposals.map(proposalRow)),
    list(state, "agentd.jobsView", () => state.jobs.map(jobRow)),
    state.onChange(() => {
      const value = state.findings.length;
      findings.badge = { value, tooltip: count(value, "finding") };
      findings.message = caveat(state);
    }),
  ];
}

function list(state: State, id: string, getChildren: () => Row[]): TreeView<Row> {
  // Each redraw flashes a progress bar, so a list redraws only for a change of its own.
  const changed = new EventEmitter<void>();
  let drawn = "";
  state.onChange(() => {
    const rows = JSON.stringify(getChildren());
    if (rows !== drawn) changed.fire();
    drawn = rows;
  });
  const getTreeItem = (row: Row) => ({ ...row, tooltip: `${row.label}\n${row.description}` });
  return window.createTreeView(id, {
    treeDataProvider: { onDidChangeTreeData: changed.event, getChildren, getTreeItem },
  });
}

/** Why the list may be shorter than the truth. */
function caveat({ incomplete }: State): string | undefined {
  return incomplete.length ? inert(`The last review is incomplete: ${incomplete.join("; ")}`) : undefined;
}
