/** Shows a proposal in VS Code's own diff view, for as long as it is current. */

import { commands, type Disposable, type Range, type Tab, Uri, window, workspace } from "vscode";
import { inform } from "./messages";
import type { Preview } from "./protocol";
import type { State } from "./state";
import { createThread } from "./threads";

const SCHEME = "agentd-proposal";
const contents = new Map<string, string>();
/** What `agentd.take` must know of each side that is shown, by its URI. */
const places = new Map<string, Place>();
/** The thread that lists a previewed proposal's files and checks, by the proposal's id. */
const threads = new Map<string, Disposable>();
let opened = 0;

interface Place {
  id: string;
  uri: string;
  view: number | null;
  path: string;
  side: "before" | "after";
}

export function previews(state: State): Disposable[] {
  const track = () => commands.executeCommand("setContext", "agentd.previewing", previewed() !== undefined);
  let before = state.proposals;
  const closeOutdated = () => {
    const now = new Map(state.proposals.map(({ id, stage }) => [id, stage]));
    const outdated = before.filter(({ id, stage }) => now.get(id) !== stage).map(({ id }) => id);
    before = state.proposals;
    return closePreviews(outdated);
  };
  return [
    workspace.registerTextDocumentContentProvider(SCHEME, {
      provideTextDocumentContent: (uri) => contents.get(uri.toString()),
    }),
    workspace.onDidCloseTextDocument(({ uri }) => {
      contents.delete(uri.toString());
      places.delete(uri.toString());
    }),
    window.tabGroups.onDidChangeTabs(track),
    // The documents of a tab with several diffs outlive it, so their closing would come too late.
    window.tabGroups.onDidChangeTabs(({ closed }) => {
      for (const id of closed.flatMap((tab) => proposalIn(tab) ?? [])) {
        if (!tabsOf([id]).length) threads.get(id)?.dispose();
      }
    }),
    window.tabGroups.onDidChangeTabGroups(track),
    state.onChange(closeOutdated),
  ];
}

export function closePreviews(ids: string[]): Thenable<boolean> {
  return window.tabGroups.close(tabsOf(ids), true);
}

function tabsOf(ids: string[]): Tab[] {
  return window.tabGroups.all.flatMap(({ tabs }) => tabs).filter((tab) => ids.includes(proposalIn(tab) ?? ""));
}

export async function showDiff(preview: Preview, selection?: Range): Promise<void> {
  const { id, root, other, view, title, state, caveat, markdown, files } = preview;
  const shown = files.map((file) => {
    const { path, before, after } = file;
    const isBinary = before === null && after === null;
    const place = { id, uri: root, view, path };
    return {
      ...file,
      left: side({ ...place, side: "before" }, before ?? ""),
      right: side({ ...place, side: "after" }, after ?? (isBinary ? "(binary file)" : "")),
      isNew: before === null && !isBinary,
      isDeleted: after === null && !isBinary,
    };
  });
  const [first] = shown;
  if (!first) return void inform("There is no difference.");
  const mark = first.isNew ? " (new)" : first.isDeleted ? " (deleted)" : "";
  const parts = [shown.length === 1 && `${first.path}${mark}`, !other && caveat, !other && title];
  const heading = other ? `Proposals ${id} ↔ ${other}` : `Proposal ${id}`;
  const label = [heading, parts.filter(Boolean).join(" · ")].filter(Boolean).join(": ");
  if (shown.length === 1) await commands.executeCommand("vscode.diff", first.left, first.right, label, { selection });
  else {
    // VS Code marks a file as added or deleted if one of its sides is missing.
    const sides = shown.map(({ left, right, isNew, isDeleted }) => [
      right,
      isNew ? undefined : left,
      isDeleted ? undefined : right,
    ]);
    await commands.executeCommand("vscode.changes", label, sides);
  }
  if (!markdown) return;
  const { right, line } = shown.find(({ isDeleted }) => !isDeleted) ?? first;
  const content = { line, label: `${heading} · ${state}`, markdown, contextValue: `agentd.${preview.stage}` };
  threads.get(id)?.dispose();
  threads.set(id, createThread(right, content, preview, true));
}

/** The id of the proposal in the active tab. */
export function previewed(): string | undefined {
  return proposalIn(window.tabGroups.activeTabGroup.activeTab);
}

/** The selected lines of a preview, counted from 1. */
export function pointedAt(): (Place & { first: number; last: number }) | undefined {
  const editor = window.activeTextEditor;
  const place = editor && places.get(editor.document.uri.toString());
  if (!place?.view || !editor) return undefined;
  const { start, end } = editor.selection;
  // A selection of whole lines ends at the start of the next.
  return {
    ...place,
    first: start.line + 1,
    last: end.character === 0 && end.line > start.line ? end.line : end.line + 1,
  };
}

/** By its label, because the API does not say what a tab with several diffs holds. */
function proposalIn(tab: Tab | undefined): string | undefined {
  return tab?.label.match(/^Proposal (\w+)/)?.[1];
}

function side(place: Place, text: string): Uri {
  // VS Code caches by URI, and a revised proposal keeps its id.
  const uri = Uri.from({ scheme: SCHEME, path: `/${place.path}`, query: `${++opened}` });
  contents.set(uri.toString(), text);
  places.set(uri.toString(), place);
  return uri;
}
