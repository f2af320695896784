/** Runs the server's commands from wherever they are called: a code action, the palette, a menu or a row. */

import { commands, Uri } from "vscode";
import type { ExecuteCommandSignature } from "vscode-languageclient";
import type { Approvals } from "./approvals";
import { showReport } from "./page";
import { showDiff } from "./previews";
import * as ask from "./prompts";
import type { Preview } from "./protocol";
import type { Row } from "./rows";
import type { State } from "./state";

const PROMPTS: Record<string, ask.Prompt[]> = {
  "agentd.review": [ask.repository, ask.scope],
  "agentd.reviewSelection": [ask.selection],
  "agentd.explainSelection": [ask.selection],
  "agentd.writeTests": [ask.selection],
  "agentd.edit": [ask.selection, ask.instruction()],
  "agentd.fix": [ask.finding],
  "agentd.explain": [ask.finding],
  "agentd.prove": [ask.finding],
  "agentd.applySuggestion": [ask.finding],
  "agentd.dismiss": [ask.finding, ask.reason],
  "agentd.preview": [ask.proposal("ready", "applied")],
  "agentd.summary": [ask.inPreview, ask.proposal("ready", "applied")],
  "agentd.apply": [ask.inPreview, ask.proposal("ready")],
  "agentd.revise": [ask.inPreview, ask.proposal("ready"), ask.instruction()],
  "agentd.discard": [ask.inPreview, ask.proposal("ready")],
  "agentd.undo": [ask.proposal("applied")],
  "agentd.cancel": [ask.job],
  "agentd.team": [ask.repository, ask.instruction("What should the team achieve?")],
  "agentd.teamSend": [ask.member(false), ask.instruction("What is your message?")],
  "agentd.teamStop": [ask.member(true)],
};

export function commandRunner(state: State, approvals: Approvals) {
  return async (command: string, [first]: unknown[], send: ExecuteCommandSignature): Promise<unknown> => {
    if (command === "agentd.respond" && !first) return approvals.reveal();
    if (command === "agentd.proposals") return commands.executeCommand("agentd.proposalsView.focus");
    if (command === "agentd.jobs") return commands.executeCommand("agentd.jobsView.focus");
    if (command === "agentd.teams") return commands.executeCommand("agentd.teamsView.focus");

    let argument: ask.Argument | undefined = argumentFrom(first);
    for (const prompt of PROMPTS[command] ?? []) {
      argument = await prompt(argument, state);
      if (!argument) return undefined;
    }
    if (command === "agentd.team") void commands.executeCommand("agentd.teamsView.focus");
    if (command !== "agentd.preview" && command !== "agentd.summary") return send(command, [argument]);
    const preview: Preview | null = await send("agentd.preview", [argument]);
    return preview && (command === "agentd.preview" ? showDiff(preview) : showReport(preview));
  };
}

/** An editor's menu passes its file, the side view passes a row, and the palette passes nothing. */
function argumentFrom(passed: unknown): ask.Argument {
  if (!passed || typeof passed !== "object" || passed instanceof Uri) return {};
  if (!("contextValue" in passed)) return passed;
  return (passed as Row).argument ?? {};
}
