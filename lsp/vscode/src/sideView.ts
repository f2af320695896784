/** The side view's lists. */

import type { Disposable } from "vscode";
import { list } from "./list";
import { conversationRow, failureRow, findingRow, jobRow, proposalRow, type Row, stepRow, teamRow } from "./rows";
import { STEPS } from "./setup";
import type { State } from "./state";
import { count, inert } from "./text";

export function sideView(state: State): Disposable[] {
  const findings = list(state, "agentd.findingsView", () => findingRows(state));
  return [
    findings,
    list(state, "agentd.proposalsView", () => state.proposals.map((proposal) => proposalRow(proposal, state))),
    list(state, "agentd.jobsView", () => [
      ...state.jobs.map((job) => jobRow(job, state)),
      ...state.conversations.map((conversation) => conversationRow(conversation, state)),
      ...state.failures.map((failure) => failureRow(failure, state)),
    ]),
    list(state, "agentd.teamsView", () => state.teams.map(teamRow)),
    state.onChange(() => {
      const value = state.findings.length;
      findings.badge = { value, tooltip: count(value, "finding") };
      const message = state.server === "running" ? inert(summary(state)) : "";
      if (findings.message !== message) findings.message = message; // Each assignment puts off the next redraw.
    }),
  ];
}

/** The steps that a root needs are rows too, as VS Code shows no buttons in a view that has a message. */
function findingRows(state: State): Row[] {
  const steps = state.repositories.flatMap((root) =>
    STEPS.filter(({ isNeeded }) => isNeeded(root)).map((step) => stepRow(step, root.uri, state)),
  );
  return [...state.findings.map((finding) => findingRow(finding, state)), ...steps];
}

/** An empty list is called clean only if every root's work has been read. */
function summary(state: State): string {
  const isClean = !state.findings.length && state.pressing?.status.state === "reviewed";
  return isClean ? `No open findings. ${state.summary}` : state.summary;
}
