/** Wires the extension together. package.json keeps VS Code from loading it in an untrusted workspace. */

import { commands, type ExtensionContext, window, workspace } from "vscode";
import { Approvals } from "./approvals";
import { commandRunner } from "./commands";
import { composer } from "./composer";
import { logIn } from "./executable";
import { guards } from "./guards";
import { previews } from "./previews";
import { Server } from "./server";
import { sideView } from "./sideView";
import { State } from "./state";
import { statusBar } from "./statusBar";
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
  const needing = (remedy: string) => state.repositories.find(({ status }) => status.remedy === remedy);
  context.subscriptions.push(
    commands.registerCommand("agentd.summary", (...args) => executeCommand("agentd.summary", args, send)),
    commands.registerCommand("agentd.deepReview", () => executeCommand("agentd.review", [{ depth: "deep" }], send)),
    commands.registerCommand("agentd.reviewUnread", () =>
      executeCommand("agentd.review", [{ scope: "unread", uri: needing("review")?.uri }], send),
    ),
    commands.registerCommand("agentd.takeFile", () => executeCommand("agentd.take", [{ wholeFile: true }], send)),
    commands.registerCommand("agentd.takeOthers", () => executeCommand("agentd.take", [{ allBut: true }], send)),
    commands.registerCommand("agentd.login", logIn),
    commands.registerCommand("agentd.restart", () => server?.restart()),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("agentd") && server?.restart()),
    state.onChange(() => {
      void commands.executeCommand("setContext", "agentd.running", state.server === "running");
      void commands.executeCommand("setContext", "agentd.waiting", state.approvals.length > 0);
      void commands.executeCommand("setContext", "agentd.unread", needing("review") !== undefined);
      void commands.executeCommand("setContext", "agentd.keyless", needing("credentials") !== undefined);
    }),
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
