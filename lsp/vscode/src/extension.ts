/** Wires the extension together. In an untrusted workspace it starts no program. */

import { commands, type ExtensionContext, window, workspace } from "vscode";
import { Approvals } from "./approvals";
import { commandRunner } from "./commands";
import { composer } from "./composer";
import { guards } from "./guards";
import { previews } from "./previews";
import { Server } from "./server";
import { setup } from "./setup";
import { sideView } from "./sideView";
import { State } from "./state";
import { statusBar } from "./statusBar";
import { findingThreads } from "./threads";
import { transcripts } from "./transcripts";

let server: Server | undefined;

export function activate(context: ExtensionContext): void {
  const state = new State();
  const output = window.createOutputChannel("agentd", { log: true });
  const approvals = new Approvals(state);
  const executeCommand = commandRunner(state, approvals);
  server = new Server(state, approvals, { ...guards, executeCommand }, output);

  // The client registers the commands that the server names. These are the extension's own.
  const send = (command: string, args: unknown[]) =>
    server?.client?.sendRequest("workspace/executeCommand", { command, arguments: args });
  context.subscriptions.push(
    commands.registerCommand("agentd.summary", (...args) => executeCommand("agentd.summary", args, send)),
    commands.registerCommand("agentd.editFrom", () => executeCommand("agentd.editFrom", [], send)),
    commands.registerCommand("agentd.deepReview", () => executeCommand("agentd.review", [{ depth: "deep" }], send)),
    commands.registerCommand("agentd.takeFile", () => executeCommand("agentd.take", [{ wholeFile: true }], send)),
    commands.registerCommand("agentd.takeOthers", () => executeCommand("agentd.take", [{ allBut: true }], send)),
    commands.registerCommand("agentd.findings", () => commands.executeCommand("agentd.findingsView.focus")),
    commands.registerCommand("agentd.restart", () => server?.restart()),
    workspace.onDidChangeConfiguration((change) => server?.reconfigure(change)),
    workspace.onDidGrantWorkspaceTrust(() => server?.restart()),
    state.onChange(() => {
      void commands.executeCommand("setContext", "agentd.running", state.server === "running");
      void commands.executeCommand("setContext", "agentd.waiting", state.approvals.length > 0);
    }),
    ...setup(context, state),
    ...findingThreads(state),
    ...sideView(state),
    ...statusBar(state),
    ...previews(state),
    ...transcripts(),
    ...composer(),
    output,
  );
  void server.restart();
}

export function deactivate(): Promise<void> | undefined {
  return server?.stop();
}
