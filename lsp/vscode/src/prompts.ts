/** Asks for the parts of a command's argument that its caller left out. Undefined means that the user gave up. */

import { commands, type QuickPickItem, Uri, window } from "vscode";
import type { Range } from "vscode-languageclient";
import { inform } from "./messages";
import { pointedAt, previewed } from "./previews";
import type { Proposal, Restorable } from "./protocol";
import { conversationRow, findingRow, jobRow, proposalRow, teamRow } from "./rows";
import type { State } from "./state";
import { inert } from "./text";
import { followedJob } from "./transcripts";

export interface Argument {
  id?: string;
  uri?: string;
  range?: Range;
  scope?: string;
  instruction?: string;
  reason?: string;
  depth?: string;
  base?: string;
  team?: string;
  member?: string;
  cursor?: { uri: string; line: number };
  other?: string;
  name?: string;
  command?: string;
  model?: string;
  message?: string;
  wholeFile?: boolean;
  allBut?: boolean;
}

export type Prompt = (given: Argument, state: State) => Promise<Argument | undefined>;

export const finding: Prompt = async (given, state) => {
  if (given.id) return given;
  const rows = state.findings.map((finding) => findingRow(finding, state));
  const chosen = await pick(rows, "Choose a finding", `There is no finding to choose. ${state.summary}`);
  return chosen && { ...given, ...chosen.argument };
};

/** A suggestion is applied to a buffer, so its file is opened first. */
export const openFinding: Prompt = async (given, { findings }) => {
  const found = findings.find(({ id, root }) => id === given.id && root === given.uri);
  if (found) await commands.executeCommand("agentd.revealFinding", found);
  return given;
};

export const restorable: Prompt = async (given, state) => {
  if (given.id) return given;
  const rows = [];
  for (const { uri } of state.repositories) {
    for (const { id, title, detail } of (await commands.executeCommand<Restorable[]>("agentd.restorable", { uri })) ??
      []) {
      const description = inert([state.nameOf(uri), detail].filter(Boolean).join(" · "));
      rows.push({ label: inert(title), description, argument: { id, uri } });
    }
  }
  return (await pick(rows, "Choose what to bring back", "Nothing was dismissed, or lately discarded."))?.argument;
};

export function proposal(...stages: Proposal["stage"][]): Prompt {
  return async (given, state) => {
    if (given.id) return given;
    const rows = state.proposals
      .filter((proposal) => stages.includes(proposal.stage) || (proposal.partlyTaken && stages.includes("applied")))
      .map((proposal) => proposalRow(proposal, state));
    const chosen = await pick(rows, "Choose a proposal", `No proposal is ${stages.join(" or ")}.`);
    return chosen && { ...given, ...chosen.argument };
  };
}

export const inPreview: Prompt = async (given) => ({ id: previewed(), ...given });

export const inTranscript: Prompt = async (given) => ({ ...(given.id ? {} : followedJob()), ...given });

export const job: Prompt = async (given, state) => {
  if (given.id) return given;
  const rows = state.jobs.map((job) => jobRow(job, state));
  const chosen = await pick(rows, "Choose an agent", "No agent is running.");
  return chosen && { ...given, ...chosen.argument };
};

/** A job that runs, or one that has ended in words or in a proposal. */
export const anyJob: Prompt = async (given, state) => {
  if (given.id) return given;
  const rows = [
    ...state.jobs.map((job) => jobRow(job, state)),
    ...state.conversations.map((conversation) => conversationRow(conversation, state)),
    ...state.proposals.filter(({ stage }) => stage !== "working").map((proposal) => proposalRow(proposal, state)),
  ];
  return (await pick(rows, "Choose an agent or a proposal", "There is no job to show."))?.argument;
};

export const conversation: Prompt = async (given, state) => {
  if (given.id) return given;
  const rows = state.conversations.map((conversation) => conversationRow(conversation, state));
  const chosen = rows.length === 1 ? rows[0] : await pick(rows, "Choose an agent", "No agent has had the last word.");
  return chosen && { ...given, ...chosen.argument };
};

/** An agent that has just asked something comes before the proposals. */
export const revisable: Prompt = async (given, state) => {
  if (given.id) return given;
  const rows = [
    ...state.conversations.map((conversation) => conversationRow(conversation, state)),
    ...state.proposals.filter(({ stage }) => stage === "waiting").map((proposal) => proposalRow(proposal, state)),
  ];
  const chosen = await pick(rows, "Choose a proposal", "No proposal is waiting.");
  return chosen && { ...given, ...chosen.argument };
};

export const otherProposal: Prompt = async (given, state) => {
  if (given.other) return given;
  const others = state.proposals.filter(({ id, stage }) => id !== given.id && stage !== "working");
  const rows = others.map((proposal) => proposalRow(proposal, state));
  const chosen = await pick(rows, "Choose the proposal to compare it with", "There is no other proposal.");
  return chosen && { ...given, other: chosen.argument?.id };
};

export const change: Prompt = async (given) => {
  const lines = pointedAt();
  if (!lines) return void inform("Put the cursor on a change in a proposal's preview.");
  return { ...given, ...lines };
};

/** One line of text, which may be empty. */
export function line(field: "name" | "command" | "model" | "reason" | "base", prompt: string): Prompt {
  return async (given) => {
    const text = given[field] ?? (await window.showInputBox({ prompt, ignoreFocusOut: true }));
    return text === undefined ? undefined : { ...given, [field]: text.trim() };
  };
}

export const cursor: Prompt = async (given) => {
  const editor = window.activeTextEditor;
  if (editor?.document.uri.scheme !== "file") return given;
  return { cursor: { uri: editor.document.uri.toString(), line: editor.selection.active.line }, ...given };
};

/** The selection if there is one, else the file's repository, else any repository. */
export const place: Prompt = async (given, state) => {
  const editor = window.activeTextEditor;
  const uri = editor?.document.uri.toString() ?? "";
  if (given.uri || editor?.document.uri.scheme !== "file") return repository(given, state);
  if (!editor.selection.isEmpty) return selection(given, state);
  return state.repositories.length > 1 ? { ...given, uri } : given;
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
    { scope: "last", label: "Last Commit", description: "what HEAD changed" },
    { scope: "branch", label: "Branch", description: "what a push would send" },
  ];
  const scope = given.scope ?? (await window.showQuickPick(rows, { placeHolder: "Which changes?" }))?.scope;
  return scope ? { ...given, scope } : undefined;
};

/** With nothing selected, the whole file. */
export const selection: Prompt = async (given) => {
  if (given.uri) return given;
  const editor = window.activeTextEditor;
  if (editor?.document.uri.scheme !== "file") return void inform("Open a file first.");
  const { document, selection } = editor;
  const whole = { start: document.positionAt(0), end: document.lineAt(document.lineCount - 1).range.end };
  const { start, end } = selection.isEmpty ? whole : selection;
  const range = {
    start: { line: start.line, character: start.character },
    end: { line: end.line, character: end.character },
  };
  return { ...given, uri: document.uri.toString(), range };
};

async function pick<T extends QuickPickItem>(rows: T[], placeHolder: string, none: string): Promise<T | undefined> {
  if (!rows.length) return void inform(none);
  return window.showQuickPick(rows, { placeHolder, matchOnDescription: true });
}
