/** Corrects the language client's stock handling of edits and of foreign text. */

import { CancellationTokenSource, Uri, workspace } from "vscode";
import { type Middleware, TextDocumentEdit, type WorkspaceEdit } from "vscode-languageclient";
import { inert } from "./text";

export const guards: Middleware = {
  workspace: {
    handleApplyEdit: async (params, next) =>
      isCurrent(params.edit)
        ? next(params, new CancellationTokenSource().token)
        : { applied: false, failureReason: "The file changed." },
  },

  handleWorkDoneProgress(token, progress, next) {
    const title = progress.kind === "begin" ? { title: inert(progress.title) } : {};
    next(token, { ...progress, ...title, message: progress.message && inert(progress.message) });
  },

  async provideCodeActions(document, range, context, token, next) {
    const actions = await next(document, range, context, token);
    for (const action of actions ?? []) action.title = inert(action.title);
    return actions;
  },
};

/** The stock check passes an edit to a document that has been closed, and whose unsaved text is therefore gone. */
function isCurrent({ changes, documentChanges = [] }: WorkspaceEdit): boolean {
  const versions = new Map(workspace.textDocuments.map(({ uri, version }) => [uri.toString(), version]));
  const matches = ({ textDocument: { uri, version } }: TextDocumentEdit) =>
    versions.get(Uri.parse(uri).toString()) === version;
  return !changes && documentChanges.every((change) => TextDocumentEdit.is(change) && matches(change));
}
