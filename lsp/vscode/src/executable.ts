/** Finds the agentd command, or says how to install or update it. */

import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { commands, window } from "vscode";
import { version } from "../package.json";
import { warn } from "./messages";
import { inert } from "./text";

/** Never relative to the workspace, whose files are not ours to run. */
export function findExecutable(setting: string): string | undefined {
  const name = setting.replace(/^~(?=\/)/, homedir());
  // uv and pipx install into ~/.local/bin, which an editor started from the desktop may not have on its PATH.
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local", "bin")];
  const candidates = isAbsolute(name) ? [name] : folders.filter(isAbsolute).map((folder) => join(folder, name));
  return candidates.find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The extension and the agentd command are released together, and must have the same version. */
export function warnOfOtherVersion(serverVersion: string): void {
  const server = serverVersion.match(/^\d+\.\d+\.\d+/)?.[0];
  if (!server || server === version) return;
  const older = server.localeCompare(version, "en", { numeric: true }) < 0 ? "the agentd command" : "the extension";
  void warn(`The extension has version ${version} and the agentd command has ${server}. Update ${older}.`);
}

export async function explainInstalling(setting: string): Promise<void> {
  const choice = await window.showErrorMessage(
    `Cannot find "${inert(setting)}". agentd is on no package index: run "uv tool install ." in a clone of it, ` +
      'or "uv tool install git+URL" with its git address. If it is installed, set agentd.path.',
    "Try Again",
    "Open Settings",
  );
  if (choice === "Try Again") await commands.executeCommand("agentd.restart");
  if (choice === "Open Settings") await commands.executeCommand("workbench.action.openSettings", "agentd.path");
}
