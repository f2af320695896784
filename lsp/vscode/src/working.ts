/** The editor's part in working with a proposal: its worktree, its conflicts, and the saving of buffers. */

import { commands, Location, Position, Range, Uri, window, workspace } from "vscode";
import { warn } from "./messages";
import type { Conflict, Marker } from "./protocol";

const WAYS_OUT = { resolve: "Have the Agent Resolve It", merge: "Write Conflict Markers" };

export async function openWorktree({ uri }: { uri: string }): Promise<void> {
  await commands.executeCommand("vscode.openFolder", Uri.parse(uri), { forceNewWindow: true });
}

export async function offerWaysOut({ id, root, text, ways }: Conflict): Promise<void> {
  const choice = await warn(text, ...ways.map((way) => WAYS_OUT[way]));
  const way = ways.find((offered) => WAYS_OUT[offered] === choice);
  if (way) await commands.executeCommand(`agentd.${way}`, { id, uri: root });
}

/** Opens the first conflict that a merge has left, and lists them if there are more. */
export async function showMarkers({ places }: { places: Marker[] }): Promise<void> {
  const unmarked = places.filter(({ line }) => line === null).map(({ path }) => path);
  if (unmarked.length) void warn(`No marker can show the conflict in ${unmarked.join(", ")}.`);
  const marked = places.flatMap(({ uri, line }) =>
    line ? [new Location(Uri.parse(uri), new Position(line - 1, 0))] : [],
  );
  const [first] = marked;
  if (!first) return;
  await window.showTextDocument(first.uri, { selection: new Range(first.range.start, first.range.start) });
  if (marked.length > 1)
    await commands.executeCommand("editor.action.peekLocations", first.uri, first.range.start, marked);
}

/** Returns the documents that are now as on disk. */
export async function save({ uris }: { uris: string[] }): Promise<string[]> {
  const saved = [];
  for (const uri of uris) {
    const document = workspace.textDocuments.find((open) => open.uri.toString() === Uri.parse(uri).toString());
    if (document && (!document.isDirty || (await document.save()))) saved.push(uri);
  }
  return saved;
}
