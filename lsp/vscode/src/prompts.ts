/** Asks for the parts of a command's argument that its caller left out. Undefined means that the user gave up. */

import { type QuickPickItem, Uri, window, workspace } from "vscode";
import type { Range } from "vscode-languageclient";
import { previewed } from "./previews";
import type { Proposal } from "./protocol";
import { findingRow, jobRow, proposalRow, teamRow } from "./rows";
import type { State } from "./state";
import { inert } from "./text";

export interface Argument {
  id?: string;
  uri?: string;
  range?: Range;
  scope?: string;
  instruction?: string;
  reason?: string;
  depth?: string;
  team?: string;
  member?: string;
}

export type Prompt = (given: Argument, state: State) => Promise<Argument | undefined>;

export const finding: Prompt = async (given, state) => {
  if (given.id) return given;
  const rows = state.findings.map((finding) => findingRow(finding, state));
  const chosen = await pick(rows, "Choose a finding", inert(`There is no finding to choose. ${state.summary}`));
  return chosen && { ...given, ...chosen.argument };
};

export function proposal(...stages: Proposal["state"][]): Prompt {
  return async (given, state) => {
    if (given.id) return given;
    const rows = state.proposals
      .filter((proposal) => stages.includes(proposal.state))
      .map((proposal) => proposalRow(proposal, state));
    const chosen = await pick(rows, "Choose a proposal", `No proposal is ${stages.join(" or ")}.`);
    return chosen && { ...given, ...chosen.argument };
  };
}

export const inPreview: Prompt = async (given) => ({ id: previewed(), ...given });

export const job: Prompt = async (given, state) => {
  if (given.id) return given;
  const rows = state.jobs.map((job) => jobRow(job, state));
  return (await pick(rows, "Choose an agent", "No agent is running."))?.argument;
};

/** A member that can be reached; with `orTeam`, a whole team too. */
export function member(orTeam: boolean): Prompt {
  return async (given, { teams }) => {
    if (given.team) return given;
    const rows = teams
      .map(teamRow)
      .flatMap((team) => [...(orTeam ? [team] : []), ...(team.children ?? [])])
      .filter((row) => row.contextValue);
    const chosen = await pick(rows, orTeam ? "Choose a team or a member" : "Choose a member", "No team is running.");
    return chosen && { ...given, ...chosen.argument };
  };
}

export const repository: Prompt = async (given, { repositories }) => {
  const rows = repositories.map(({ uri }) => ({ uri, label: inert(Uri.parse(uri).fsPath) }));
  if (given.uri || rows.length === 1) return given;
  const chosen = await pick(rows, "Choose a repository", "No git repository is open.");
  return chosen && { ...given, uri: chosen.uri };
};

export const scope: Prompt = async (given) => {
  const rows = [
    { scope: "uncommitted", label: "Uncommitted", description: "everything since the last commit" },
    { scope: "staged", label: "Staged", description: "what a commit would hold" },
    { scope: "branch", label: "Branch", description: "what a push would send" },
  ];
  const scope = given.scope ?? (await window.showQuickPick(rows, { placeHolder: "Which changes?" }))?.scope;
  return scope ? { ...given, scope } : undefined;
};

/** With nothing selected, the whole file. */
export const selection: Prompt = async (given) => {
  if (given.uri) return given;
  const editor = window.activeTextEditor;
  if (editor?.document.uri.scheme !== "file") return void window.showInformationMessage("Open a file first.");
  const { document, selection } = editor;
  const whole = { start: document.positionAt(0), end: document.lineAt(document.lineCount - 1).range.end };
  const { start, end } = selection.isEmpty ? whole : selection;
  const range = {
    start: { line: start.line, character: start.character },
    end: { line: end.line, character: end.character },
  };
  return { ...given, uri: document.uri.toString(), range };
};

export const instruction =
  (prompt = "What should the agent change?"): Prompt =>
  async (given) => {
    if (given.instruction) return given;
    const document = workspace.textDocuments.find(({ uri }) => uri.toString() === given.uri);
    const version = document?.version;
    const instruction = await window.showInputBox({ prompt, ignoreFocusOut: true });
    if (!instruction?.trim()) return undefined;
    if (given.range && document?.version !== version) {
      return void window.showWarningMessage("The file changed while you wrote the instruction. Select the code again.");
    }
    return { ...given, instruction };
  };

export const reason: Prompt = async (given) => {
  const prompt = "Why is this not a problem? You may leave this empty.";
  const reason = given.reason ?? (await window.showInputBox({ prompt, ignoreFocusOut: true }));
  return reason === undefined ? undefined : { ...given, reason };
};

async function pick<T extends QuickPickItem>(rows: T[], placeHolder: string, none: string): Promise<T | undefined> {
  if (!rows.length) return void window.showInformationMessage(none);
  return window.showQuickPick(rows, { placeHolder, matchOnDescription: true });
}
