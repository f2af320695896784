/**
 * Keeps one list of the side view current, and redraws as little of it as it can.
 *
 * While VS Code fetches a list again it forgets the rows that are still on the screen, so a button that is clicked
 * just then is given no row. A row that is redrawn by itself is not forgotten.
 */

import { commands, EventEmitter, type TreeItem, TreeItemCollapsibleState, type TreeView, window } from "vscode";
import type { Row } from "./rows";
import type { State } from "./state";

export function list(state: State, id: string, getRows: () => Row[]): TreeView<Row> {
  const changed = new EventEmitter<Row | undefined>();
  /** The rows that VS Code holds. It is undefined until VS Code has fetched them, or fetched them again. */
  let shown: Row[] | undefined;

  state.onChange(() => {
    if (!shown || updateInPlace(shown, getRows(), (row) => changed.fire(row))) return;
    shown = undefined;
    changed.fire(undefined);
  });
  const getChildren = (row?: Row) => {
    if (row) return row.children;
    shown = getRows();
    return shown;
  };
  const getTreeItem = (row: Row): TreeItem => ({
    ...looks(row),
    command: row.command && { title: row.command.title, command: clickCommand(`${id} ${row.id}`, row) },
    collapsibleState: row.children && TreeItemCollapsibleState.Expanded,
  });
  return window.createTreeView(id, {
    treeDataProvider: { onDidChangeTreeData: changed.event, getChildren, getTreeItem },
  });
}

/** Returns false, and changes nothing, if rows have come, gone or moved. */
function updateInPlace(shown: Row[], wanted: Row[], redraw: (row: Row) => void): boolean {
  if (shown.length !== wanted.length || shown.some(({ id }, index) => id !== wanted[index]?.id)) return false;
  for (const [index, row] of shown.entries()) {
    const next = wanted[index] ?? row;
    const isSame = JSON.stringify(looks(row)) === JSON.stringify(looks(next));
    const isKept = isSame && updateInPlace(row.children ?? [], next.children ?? [], redraw);
    Object.assign(row, next, isKept && { children: row.children });
    if (!isKept) redraw(row);
  }
  return true;
}

function looks({ id, label, description, iconPath, contextValue }: Row): TreeItem {
  return { id, label, description, iconPath, contextValue, tooltip: `${label}\n${description}` };
}

const clickable = new Map<string, Row>();

/** VS Code drops the arguments of a row's command when it redraws the row, so each row has a command without any. */
function clickCommand(name: string, row: Row): string {
  if (!clickable.has(name)) {
    commands.registerCommand(name, () => {
      const action = clickable.get(name)?.command;
      return action && commands.executeCommand(action.command, ...(action.arguments ?? []));
    });
  }
  clickable.set(name, row);
  return name;
}
