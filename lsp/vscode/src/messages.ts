/** Shows a message so that all of it can be read, and none of it is a link. */

import { window } from "vscode";
import { MessageType } from "vscode-languageclient";
import { inert } from "./text";

const FITS_ONE_LINE = 45;

/** Returns the button that was clicked, if any. */
export function show(type: number, message: string, ...buttons: string[]): Thenable<string | undefined> {
  // A message without a button is cut off after one line. One with a button is shown whole, above its source.
  const items = buttons.length || message.length <= FITS_ONE_LINE ? buttons : ["OK"];
  const text = inert(items.length ? message.replace(/^agentd: /, "") : message);
  if (type === MessageType.Error) return window.showErrorMessage(text, ...items);
  if (type === MessageType.Warning) return window.showWarningMessage(text, ...items);
  return window.showInformationMessage(text, ...items);
}

export function inform(message: string, ...buttons: string[]): Thenable<string | undefined> {
  return show(MessageType.Info, message, ...buttons);
}

export function warn(message: string, ...buttons: string[]): Thenable<string | undefined> {
  return show(MessageType.Warning, message, ...buttons);
}
