/** Asks for the user's words: one line in an input box, or several in an editor of their own. */

import { commands, type Disposable, type TextDocument, ThemeIcon, ViewColumn, window, workspace } from "vscode";
import { inform } from "./messages";

/** This passes the words on, and says whether they were taken. */
export type Deliver = (text: string) => Promise<unknown>;

const drafts = new Map<TextDocument, Deliver>();
const SEVERAL_LINES = { iconPath: new ThemeIcon("go-to-file"), tooltip: "Write several lines" };
/** The last line that was not sent or not taken. The next input box starts with it. */
let unsent = "";

export function composer(): Disposable[] {
  return [
    commands.registerCommand("agentd.sendDraft", sendDraft),
    workspace.onDidCloseTextDocument((document) => document.isClosed && drafts.delete(document)),
  ];
}

export function askForWords(prompt: string, deliver: Deliver): void {
  const box = Object.assign(window.createInputBox(), {
    prompt,
    placeholder: "Press Enter here to write several lines",
    value: unsent,
    buttons: [SEVERAL_LINES],
    ignoreFocusOut: true,
  });
  const finish = async (inEditor: boolean) => {
    const text = box.value;
    box.hide();
    unsent = "";
    if (inEditor) await openDraft(text, deliver);
    else if (!(await deliver(text))) unsent = text;
  };
  box.onDidChangeValue((text) => {
    unsent = text;
  });
  box.onDidAccept(() => finish(!box.value.trim()));
  box.onDidTriggerButton(() => finish(true));
  box.onDidHide(() => box.dispose());
  box.show();
}

/** The editor stays open until its text has been taken. */
export async function openDraft(content: string, deliver: Deliver): Promise<void> {
  const document = await workspace.openTextDocument({ content, language: "agentd-draft" });
  drafts.set(document, deliver);
  await window.showTextDocument(document, ViewColumn.Beside);
  window.setStatusBarMessage("agentd: Ctrl+Enter or the Send button sends this text", 15_000);
}

async function sendDraft(): Promise<void> {
  const editor = window.activeTextEditor;
  const deliver = editor && drafts.get(editor.document);
  if (!deliver) return void inform("This text is being sent, or its command has ended.");
  const { document, viewColumn } = editor;
  const { version } = document;
  if (!document.getText().trim()) return;
  drafts.delete(document); // A second key press must not send it twice.
  const isTaken = await deliver(document.getText().replaceAll("\r\n", "\n").trim()).catch(() => false);
  if (document.isClosed) return;
  if (!isTaken || document.version !== version) return void drafts.set(document, deliver);
  await window.showTextDocument(document, viewColumn);
  if (window.activeTextEditor?.document === document) {
    await commands.executeCommand("workbench.action.revertAndCloseActiveEditor");
  }
}
