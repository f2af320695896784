/** Shows a proposal in VS Code's own diff view, for as long as it is current. */

import { commands, type Disposable, type Tab, Uri, window, workspace } from "vscode";
import type { Preview } from "./protocol";
import type { State } from "./state";

const SCHEME = "agentd-proposal";
const contents = new Map<string, string>();
let opened = 0;

export function previews(state: State): Disposable[] {
  const track = () => commands.executeCommand("setContext", "agentd.previewing", previewed() !== undefined);
  let before = state.proposals;
  const closeOutdated = () => {
    const now = new Map(state.proposals.map((proposal) => [proposal.id, proposal.state]));
    const outdated = before.filter((proposal) => now.get(proposal.id) !== proposal.state).map(({ id }) => id);
    before = state.proposals;
    const tabs = window.tabGroups.all.flatMap((group) => group.tabs);
    return window.tabGroups.close(
      tabs.filter((tab) => outdated.includes(proposalIn(tab) ?? "")),
      true,
    );
  };
  return [
    workspace.registerTextDocumentContentProvider(SCHEME, {
      provideTextDocumentContent: (uri) => contents.get(uri.toString()),
    }),
    workspace.onDidCloseTextDocument(({ uri }) => contents.delete(uri.toString())),
    window.tabGroups.onDidChangeTabs(track),
    window.tabGroups.onDidChangeTabGroups(track),
    state.onChange(closeOutdated),
  ];
}

export async function showDiff({ id, title, caveat, files }: Preview): Promise<void> {
  const pairs = files.map(({ path, before, after }) => {
    const absent = before === null && after === null ? "(binary file)" : "";
    return [side(path, before ?? ""), side(path, after ?? absent)] as const;
  });
  const label = `Proposal ${id}: ${caveat ? `(${caveat}) ` : ""}${title}`;
  const [only] = pairs;
  if (only && pairs.length === 1) await commands.executeCommand("vscode.diff", ...only, label);
  else
    await commands.executeCommand(
      "vscode.changes",
      label,
      pairs.map((pair) => [pair[1], ...pair]),
    );
}

/** The id of the proposal in the active tab. */
export function previewed(): string | undefined {
  return proposalIn(window.tabGroups.activeTabGroup.activeTab);
}

/** By its label, because the API does not say what a tab with several diffs holds. */
function proposalIn(tab: Tab | undefined): string | undefined {
  return tab?.label.match(/^Proposal (\w+): /)?.[1];
}

function side(path: string, text: string): Uri {
  // VS Code caches by URI, and a revised proposal keeps its id.
  const uri = Uri.from({ scheme: SCHEME, path: `/${path}`, query: `${++opened}` });
  contents.set(uri.toString(), text);
  return uri;
}
