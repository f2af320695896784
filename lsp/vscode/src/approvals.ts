/**
 * Shows waiting requests one at a time, in a panel that never takes the keyboard.
 *
 * A notification would alter the text and time out. A modal dialog would take keystrokes and cannot be withdrawn.
 */

import { commands, type WebviewPanel, window } from "vscode";
import { approvalPage } from "./approvalPage";
import { BESIDE } from "./page";
import type { Approval, Response } from "./protocol";
import type { State } from "./state";

export class Approvals {
  private panel: WebviewPanel | undefined;
  private shown: Approval | undefined;

  constructor(private readonly state: State) {
    state.onChange(() => this.follow());
  }

  /** Closing the panel answers nothing, and this brings it back. */
  reveal(preserveFocus = false): void {
    if (!this.shown) return;
    // A hidden panel may lie under the very file that is being typed in, so it moves.
    if (this.panel) this.panel.reveal(this.panel.visible ? undefined : BESIDE.viewColumn, preserveFocus);
    else this.panel = this.open(this.shown, preserveFocus);
    this.retitle();
  }

  /** Opens something that would otherwise cover the request. */
  stayInFront(open: () => void): void {
    const panel = this.panel?.visible ? this.panel : undefined;
    open();
    panel?.reveal(panel.viewColumn, true);
  }

  private follow(): void {
    const [first] = this.state.approvals;
    if (first?.id !== this.shown?.id) {
      this.shown = first;
      if (!first) this.panel?.dispose();
      else if (this.panel) this.panel.webview.html = approvalPage(first);
      if (!this.panel?.visible) this.reveal(true);
    }
    this.retitle();
  }

  private retitle(): void {
    const waiting = this.state.approvals.length;
    if (this.panel) this.panel.title = waiting > 1 ? `agentd request (1 of ${waiting})` : "agentd request";
  }

  private open(approval: Approval, preserveFocus: boolean): WebviewPanel {
    const options = { enableScripts: true, enableForms: false, localResourceRoots: [], retainContextWhenHidden: true };
    const panel = window.createWebviewPanel("agentd.approval", "agentd request", { ...BESIDE, preserveFocus }, options);
    panel.webview.html = approvalPage(approval);
    panel.webview.onDidReceiveMessage((response: Response) => commands.executeCommand("agentd.respond", response));
    panel.onDidDispose(() => {
      this.panel = undefined;
    });
    return panel;
  }
}
