/** Runs the server's commands from wherever they are called: a code action, the palette, a menu or a row. */

import { commands, Uri, window, workspace } from "vscode";
import type { ExecuteCommandSignature } from "vscode-languageclient";
import type { Approvals } from "./approvals";
import { askForWords, openDraft } from "./composer";
import { warn } from "./messages";
import { showReport } from "./page";
import { closePreviews, showDiff } from "./previews";
import * as ask from "./prompts";
import type { Preview } from "./protocol";
import { base } from "./refs";
import type { Row } from "./rows";
import type { State } from "./state";
import { openWorktree } from "./working";

const WAITING = [ask.inPreview, ask.proposal("waiting")];
const ENDED = [ask.inPreview, ask.proposal("waiting", "applied")];
const PROMPTS: Record<string, ask.Prompt[]> = {
  "agentd.review": [ask.repository, ask.scope],
  "agentd.reviewSelection": [ask.selection],
  "agentd.explainSelection": [ask.selection],
  "agentd.writeTests": [ask.selection],
  "agentd.edit": [ask.cursor, ask.place],
  "agentd.editFrom": [ask.cursor, ask.repository, base],
  "agentd.fix": [ask.finding],
  "agentd.explain": [ask.finding],
  "agentd.prove": [ask.finding],
  "agentd.reproduction": [ask.finding],
  "agentd.fixWithTest": [ask.finding],
  "agentd.applySuggestion": [ask.finding, ask.openFinding],
  "agentd.restore": [ask.restorable],
  "agentd.dismiss": [ask.finding, ask.line("reason", "Why is this not a problem? You may leave this empty.")],
  "agentd.preview": [ask.proposal("waiting", "applied")],
  "agentd.summary": ENDED,
  "agentd.compare": [...ENDED, ask.otherProposal],
  "agentd.open": WAITING,
  "agentd.exec": [...WAITING, ask.line("command", "Which command? Leave this empty to run the project's checks.")],
  "agentd.apply": WAITING,
  "agentd.take": [ask.change],
  "agentd.merge": WAITING,
  "agentd.resolve": WAITING,
  "agentd.commit": WAITING,
  "agentd.amend": WAITING,
  "agentd.branch": [...ENDED, ask.line("name", "What should the branch be called?")],
  "agentd.retry": [...ENDED, ask.line("model", "With which model? Leave this empty for the usual one.")],
  "agentd.revise": [ask.cursor, ask.inPreview, ask.revisable],
  "agentd.reply": [ask.cursor, ask.inTranscript, ask.conversation],
  "agentd.discard": WAITING,
  "agentd.undo": [ask.proposal("applied")],
  "agentd.transcript": [ask.inPreview, ask.anyJob],
  "agentd.tell": [ask.cursor, ask.inTranscript, ask.job],
  "agentd.cancel": [ask.inTranscript, ask.job],
  "agentd.team": [ask.repository],
  "agentd.teamSend": [ask.member(false)],
  "agentd.teamStop": [ask.member(true)],
};

/** The commands that end with the user's own words, and how those are asked for. */
const QUESTIONS: Record<string, string> = {
  "agentd.edit": "What should the agent change?",
  "agentd.editFrom": "What should the agent change?",
  "agentd.revise": "What should the agent change?",
  "agentd.reply": "What is your reply?",
  "agentd.tell": "What is your message?",
  "agentd.team": "What should the team achieve?",
  "agentd.teamSend": "What is your message?",
};

/** The extension's own commands that the server knows by another name. */
const SENT_AS: Record<string, string> = { "agentd.summary": "agentd.preview", "agentd.editFrom": "agentd.edit" };

/** The buttons in a view's title are passed whichever row has the focus, which they are not about. */
const IN_VIEW_TITLES = ["agentd.review", "agentd.restore", "agentd.team"];

export function commandRunner(state: State, approvals: Approvals) {
  return async (command: string, args: unknown[], send: ExecuteCommandSignature): Promise<unknown> => {
    const [first] = args;
    if (command === "agentd.respond" && !first) return approvals.reveal();
    if (command === "agentd.proposals") return commands.executeCommand("agentd.proposalsView.focus");
    if (command === "agentd.jobs") return commands.executeCommand("agentd.jobsView.focus");
    if (command === "agentd.teams") return commands.executeCommand("agentd.teamsView.focus");

    // A row that has left its list arrives as undefined. The user did not mean whatever the active tab shows.
    const isRowLost = args.length > 0 && first === undefined;
    let argument = argumentFrom(command, first);
    for (const prompt of PROMPTS[command] ?? []) {
      if (isRowLost && (prompt === ask.inPreview || prompt === ask.inTranscript)) continue;
      const fuller = await prompt(argument, state);
      if (!fuller) return undefined;
      argument = fuller;
    }
    const isReply = command === "agentd.revise" && state.conversations.some(({ id }) => id === argument.id);
    return carryOut(isReply ? "agentd.reply" : command, argument, send);
  };
}

async function carryOut(command: string, argument: ask.Argument, send: ExecuteCommandSignature): Promise<unknown> {
  const question = QUESTIONS[command];
  if (question && !argument.instruction) return askForWords(question, withSameLines(command, argument, send));
  const result = await send(SENT_AS[command] ?? command, [argument]);
  if (!result) return result;
  switch (command) {
    case "agentd.preview":
    case "agentd.compare":
      return showDiff(result);
    case "agentd.summary":
      return showReport(result);
    case "agentd.open":
      return openWorktree(result);
    case "agentd.team":
      return commands.executeCommand("agentd.teamsView.focus").then(() => result);
    case "agentd.commit":
      if (argument.message) return result;
      return openDraft(result.message, (message) => carryOut(command, { ...argument, message }, send));
    case "agentd.take": {
      const selection = window.activeTextEditor?.selection;
      const rest: Preview | null = await send("agentd.preview", [{ id: argument.id, uri: argument.uri }]);
      await closePreviews([argument.id ?? ""]);
      return rest?.stage === "waiting" && showDiff(rest, selection);
    }
    default:
      return result;
  }
}

/** Sends an instruction about some lines, which are found again if the file has changed while it was written. */
function withSameLines(command: string, argument: ask.Argument, send: ExecuteCommandSignature) {
  const document = workspace.textDocuments.find(({ uri }) => uri.toString() === argument.uri);
  const before = document?.getText();
  return async (instruction: string) => {
    if (!(argument.range && document && before) || document.getText() === before) {
      return carryOut(command, { ...argument, instruction }, send);
    }
    const { start, end } = argument.range;
    const selected = before
      .split("\n")
      .slice(start.line, end.line + 1)
      .join("\n");
    const offset = document.getText().indexOf(selected);
    if (offset < 0 || offset !== document.getText().lastIndexOf(selected)) {
      return void warn("The code changed while you wrote the instruction. Select it again.");
    }
    const line = document.positionAt(offset).line;
    const range = { start: { ...start, line }, end: { ...end, line: line + end.line - start.line } };
    return carryOut(command, { ...argument, range, instruction }, send);
  };
}

/** An editor's menu passes its file, the side view a row, a comment thread itself, and the palette passes nothing. */
function argumentFrom(command: string, passed: unknown): ask.Argument {
  if (!passed || typeof passed !== "object" || passed instanceof Uri) return {};
  if (!("contextValue" in passed)) return passed;
  return (!IN_VIEW_TITLES.includes(command) && (passed as Row).argument) || {};
}
