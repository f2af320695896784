/** What the server's notifications do. */

import { commands } from "vscode";
import { type BaseLanguageClient, MessageType, ShowMessageNotification } from "vscode-languageclient";
import type { Approvals } from "./approvals";
import { inform, show } from "./messages";
import { showReport } from "./page";
import type { Approval, Notice, Proposal, Report, Repository } from "./protocol";
import type { State } from "./state";
import { addToTranscript } from "./transcripts";
import { offerWaysOut, save, showMarkers } from "./working";

export function listen(client: BaseLanguageClient, state: State, approvals: Approvals): void {
  client.onNotification("agentd/state", ({ repositories }: { repositories: Repository[] }) =>
    state.update({ repositories }),
  );
  client.onNotification("agentd/approval", (approval: Approval) => {
    if (!state.approvals.some(({ id }) => id === approval.id))
      state.update({ approvals: [...state.approvals, approval] });
  });
  client.onNotification("agentd/approvalEnded", ({ id }: { id: string }) =>
    state.update({ approvals: state.approvals.filter((approval) => approval.id !== id) }),
  );
  client.onNotification("agentd/proposal", (proposal: Proposal) => void offer(proposal));
  client.onNotification("agentd/transcript", addToTranscript);
  client.onNotification("agentd/conflict", (conflict) => void offerWaysOut(conflict));
  client.onNotification("agentd/markers", showMarkers);
  client.onRequest("agentd/save", save);
  client.onNotification("agentd/show", (report: Report) => {
    approvals.stayInFront(() => showReport(report));
    if (report.job) void offerReply(report);
  });
  client.onNotification(ShowMessageNotification.type, ({ type, message }) => void show(type, message));
  client.onNotification("agentd/notice", async ({ type, message, title, command, argument }: Notice) => {
    if (await show(type, message, title)) await commands.executeCommand(command, argument);
  });
}

async function offerReply({ job, root }: Report): Promise<void> {
  if (await inform("The agent has answered.", "Reply")) {
    await commands.executeCommand("agentd.reply", { id: job, uri: root });
  }
}

async function offer({ id, root, title, headline, caveat }: Proposal): Promise<void> {
  const type = caveat ? MessageType.Warning : MessageType.Info;
  const choice = await show(type, `The proposal "${title}" ${headline}.`, "Preview", "Summary");
  if (!choice) return;
  await commands.executeCommand(choice === "Preview" ? "agentd.preview" : "agentd.summary", { id, uri: root });
}
