/** Starts, restarts and stops `agentd lsp`. */

import { type ConfigurationChangeEvent, type LogOutputChannel, workspace } from "vscode";
import {
  State as ClientState,
  LanguageClient,
  type Middleware,
  RevealOutputChannelOn,
} from "vscode-languageclient/node";
import type { Approvals } from "./approvals";
import { explainInstalling, findExecutable, warnOfOtherVersion } from "./executable";
import { inform } from "./messages";
import { listen } from "./notifications";
import type { State } from "./state";

export class Server {
  client: LanguageClient | undefined;
  private lastChange = Promise.resolve();

  constructor(
    private readonly state: State,
    private readonly approvals: Approvals,
    private readonly middleware: Middleware,
    private readonly outputChannel: LogOutputChannel,
  ) {}

  /** Restarts take turns, since two clients cannot register the same commands. */
  restart(): Promise<void> {
    this.lastChange = this.lastChange
      .then(() => this.stop())
      .then(() => this.start())
      .catch((error) => {
        this.outputChannel.error(error);
        this.state.update({ server: "stopped" });
      });
    return this.lastChange;
  }

  /** A restart would lose the answer of a job that is running, so only a new path leads to one. */
  async reconfigure(change: ConfigurationChangeEvent): Promise<void> {
    if (change.affectsConfiguration("agentd.reviewOnSave")) {
      await this.client?.sendNotification("workspace/didChangeConfiguration", { settings: options() });
    }
    if (!change.affectsConfiguration("agentd.path")) return;
    const message = "The new agentd.path needs a restart, which would lose the answers of running agents.";
    if (!this.state.jobs.length || (await inform(message, "Restart"))) await this.restart();
  }

  async stop(): Promise<void> {
    await this.client?.dispose().catch((error) => this.outputChannel.warn(String(error)));
    this.client = undefined;
  }

  private async start(): Promise<void> {
    if (!workspace.isTrusted) return this.state.update({ server: "untrusted" });
    const path = workspace.getConfiguration("agentd").get<string>("path") || "agentd";
    const command = findExecutable(path);
    if (!command) {
      this.state.update({ server: "missing" });
      return void explainInstalling(path);
    }
    const client = new LanguageClient(
      "agentd",
      { command, args: ["lsp"] },
      {
        documentSelector: [{ scheme: "file" }],
        initializationOptions: options(),
        middleware: this.middleware,
        outputChannel: this.outputChannel,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
      },
    );
    client.registerFeature({
      fillClientCapabilities(capabilities) {
        capabilities.experimental = { agentd: { version: 1 } };
      },
      initialize() {},
      clear() {},
      getState: () => ({ kind: "static" }),
    });
    client.onDidChangeState(({ newState }) => {
      if (newState === ClientState.Running) return this.state.update({ server: "running" });
      const server = newState === ClientState.Starting ? "starting" : "stopped";
      this.state.update({ server, repositories: [], approvals: [] });
    });
    listen(client, this.state, this.approvals);
    this.client = client;
    await client.start();
    warnOfOtherVersion(client.initializeResult?.serverInfo?.version ?? "");
  }
}

function options() {
  return { reviewOnSave: workspace.getConfiguration("agentd").get<boolean>("reviewOnSave") };
}
