/** What the server's notifications do. */

import { commands, window } from "vscode";
import { type BaseLanguageClient, MessageType, ShowMessageNotification } from "vscode-languageclient";
import type { Approvals } from "./approvals";
import { showReport } from "./page";
import type { Approval, Ready, Report, Repository } from "./protocol";
import type { State } from "./state";
import { inert } from "./text";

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
  client.onNotification("agentd/proposal", (proposal: Ready) => void offer(proposal));
  client.onNotification("agentd/show", (report: Report) => approvals.stayInFront(() => showReport(report)));
  client.onNotification(ShowMessageNotification.type, ({ type, message }) => {
    if (type === MessageType.Error) void window.showErrorMessage(inert(message));
    else if (type === MessageType.Warning) void window.showWarningMessage(inert(message));
    else void window.showInformationMessage(inert(message));
  });
}

async function offer({ id, root, title, caveat }: Ready): Promise<void> {
  const choice = await (caveat
    ? window.showWarningMessage(inert(`A proposal is ready, but ${caveat}: ${title}`), "Preview", "Summary")
    : window.showInformationMessage(inert(`A proposal is ready: ${title}`), "Preview", "Summary"));
  if (!choice) return;
  await commands.executeCommand(choice === "Preview" ? "agentd.preview" : "agentd.summary", { id, uri: root });
}
