/** Shows what a job's agents do, as they do it, in a read-only editor. */

import { type Disposable, EventEmitter, Range, Uri, ViewColumn, window, workspace } from "vscode";
import type { TranscriptPart } from "./protocol";

const SCHEME = "agentd-transcript";
const texts = new Map<string, string>();
const changed = new EventEmitter<Uri>();

export function transcripts(): Disposable[] {
  return [
    workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: changed.event,
      provideTextDocumentContent: (uri) => texts.get(uri.toString()),
    }),
    workspace.onDidChangeTextDocument(({ document, contentChanges: [change] }) => {
      if (document.uri.scheme !== SCHEME || !change) return;
      for (const editor of window.visibleTextEditors.filter((visible) => visible.document === document)) {
        // A reader who has scrolled back is left there.
        const wasAtEnd = editor.visibleRanges.some(({ end }) => end.line >= change.range.start.line - 1);
        if (wasAtEnd) editor.revealRange(new Range(document.lineCount - 1, 0, document.lineCount - 1, 0));
      }
    }),
  ];
}

/** The server sends a transcript from its start when it is asked for one, and then each new part. */
export async function addToTranscript({ id, root, lines, first }: TranscriptPart): Promise<void> {
  const uri = Uri.from({ scheme: SCHEME, path: `/Job ${id}`, query: root, fragment: id });
  const text = (first ? "" : (texts.get(uri.toString()) ?? "")) + lines.map((line) => `${line}\n`).join("");
  texts.set(uri.toString(), text);
  changed.fire(uri);
  if (!first) return;
  const end = text.split("\n").length - 1;
  await window.showTextDocument(uri, { viewColumn: ViewColumn.Beside, selection: new Range(end, 0, end, 0) });
}

/** The job whose transcript is in the active editor. */
export function followedJob(): { id: string; uri: string } | undefined {
  const uri = window.activeTextEditor?.document.uri;
  return uri?.scheme === SCHEME ? { id: uri.fragment, uri: uri.query } : undefined;
}
