/** Leads a new user to a first review: the walkthrough, and the steps that a repository still needs. */

import { commands, type Disposable, type ExtensionContext, Uri, window, workspace } from "vscode";
import { explainInstalling, findExecutable } from "./executable";
import { inform } from "./messages";
import { type Argument, repository } from "./prompts";
import type { Repository } from "./protocol";
import type { State } from "./state";

export interface Step {
  title: string;
  command: string;
  icon: string;
  isNeeded: (repository: Repository) => boolean;
}

const LOG_IN: Step = {
  title: "Set the API Key",
  command: "agentd.login",
  icon: "key",
  isNeeded: ({ credentials }) => credentials === false,
};
const INSTALL_HOOKS: Step = {
  title: "Install the Git Hooks",
  command: "agentd.installHooks",
  icon: "git-commit",
  isNeeded: ({ hooks }) => hooks === false,
};
const REVIEW_UNREAD: Step = {
  title: "Review the Unread Commits",
  command: "agentd.reviewUnread",
  icon: "checklist",
  isNeeded: ({ status }) => status.remedy === "review",
};
const REVIEW_LAST: Step = {
  title: "Review the Last Commit",
  command: "agentd.reviewLast",
  icon: "checklist",
  isNeeded: ({ status }) => status.state === "unknown" || status.state === "not-reviewed",
};
export const STEPS = [LOG_IN, INSTALL_HOOKS, REVIEW_UNREAD, REVIEW_LAST];

// A terminal closes when its program ends, and would take the last message with it.
const RUN_AND_WAIT = '"$@"; code=$?; printf "\\nPress Enter to close this terminal. "; read -r line; exit $code';
const WELCOMED = "welcomed";

export function setup({ globalState }: ExtensionContext, state: State): Disposable[] {
  const needing = (step: Step) => state.repositories.find(step.isNeeded)?.uri;

  const follow = () => {
    void setContext("agentd.unread", needing(REVIEW_UNREAD) !== undefined);
    for (const [key, isDone] of progress(state)) void setContext(key, isDone);
    if (needing(INSTALL_HOOKS) && !globalState.get(WELCOMED)) {
      void globalState.update(WELCOMED, true);
      void welcome();
    }
  };

  // The key is typed into a terminal, so the extension never sees it.
  const logIn = async (given?: Argument) => {
    if (await runInTerminal("login", given?.uri ?? needing(LOG_IN))) await setContext("agentd.hasLoggedIn", true);
  };

  const installHooks = async (given?: Argument) => {
    const chosen = await repository({ uri: given?.uri }, state);
    const uri = chosen && (chosen.uri ?? state.repositories[0]?.uri);
    if (!uri || !(await runInTerminal("init", uri))) return;
    await state.until(() => state.repositories.some((root) => root.uri === uri && root.hooks));
    if (await inform("The hooks now review each commit and push.", "Review the Last Commit")) {
      await commands.executeCommand("agentd.review", { uri, scope: "last" });
    }
  };

  return [
    state.onChange(follow),
    commands.registerCommand("agentd.getStarted", openWalkthrough),
    commands.registerCommand("agentd.login", logIn),
    commands.registerCommand("agentd.installHooks", installHooks),
    commands.registerCommand("agentd.reviewLast", (given?: Argument) =>
      commands.executeCommand("agentd.review", { scope: "last", uri: given?.uri }),
    ),
    commands.registerCommand("agentd.reviewUnread", (given?: Argument) =>
      commands.executeCommand("agentd.review", { scope: "unread", uri: given?.uri ?? needing(REVIEW_UNREAD) }),
    ),
  ];
}

function setContext(key: string, value: boolean): Thenable<unknown> {
  return commands.executeCommand("setContext", key, value);
}

/** The context keys that tell the walkthrough which steps are done. */
function progress({ server, repositories }: State): [string, boolean][] {
  return Object.entries({
    "agentd.hasCommand": server === "running",
    "agentd.hasKey": repositories.some(({ credentials }) => credentials),
    "agentd.hasHooks": repositories.some(({ hooks }) => hooks),
    "agentd.hasReview": repositories.some(({ status }) => status.state === "reviewed" || status.state === "blocked"),
  });
}

async function openWalkthrough(): Promise<void> {
  const open = () => commands.executeCommand("workbench.action.openWalkthrough", "agentd.agentd#start");
  // The very first time, VS Code shows its own walkthrough whichever is asked for.
  await open();
  await open();
}

async function welcome(): Promise<void> {
  const message = "agentd does not review this repository yet.";
  if (await inform(message, "Get Started")) await openWalkthrough();
}

/** Runs a subcommand of agentd, and tells whether it succeeded. */
async function runInTerminal(subcommand: string, root: string | undefined): Promise<boolean> {
  const setting = workspace.getConfiguration("agentd").get<string>("path") || "agentd";
  const executable = findExecutable(setting);
  if (!executable) return explainInstalling(setting).then(() => false);
  const terminal = window.createTerminal({
    name: `agentd ${subcommand}`,
    cwd: root && Uri.parse(root).fsPath,
    shellPath: "/bin/sh",
    shellArgs: ["-c", RUN_AND_WAIT, "sh", executable, subcommand],
    isTransient: true,
  });
  terminal.show();
  return new Promise((resolve) => {
    const closing = window.onDidCloseTerminal((closed) => {
      if (closed !== terminal) return;
      closing.dispose();
      resolve(closed.exitStatus?.code === 0);
    });
  });
}
