/** Webview pages that can load nothing, and run no script but their own. */

import { randomUUID } from "node:crypto";
import { ViewColumn, window } from "vscode";
import type { Report } from "./protocol";
import { html } from "./text";

/** Beside the file, which keeps the keyboard. */
export const BESIDE = { viewColumn: ViewColumn.Beside, preserveFocus: true };

const STYLE = `
  body { padding: 4px 20px 20px; max-width: 110ch; }
  h2 { font-weight: 500; }
  pre { font: var(--vscode-editor-font-size)/1.5 var(--vscode-editor-font-family); padding: 12px;
        white-space: pre-wrap; overflow-wrap: anywhere; background: var(--vscode-textCodeBlock-background); }
  pre code { padding: 0; background: none; color: inherit; }
  button, textarea { font: inherit; padding: 6px 14px; margin: 0 8px 8px 0; border-radius: 3px; }
  button { color: var(--vscode-button-foreground); background: var(--vscode-button-background); cursor: pointer;
           border: 1px solid var(--vscode-button-border, transparent); }
  button[value=deny], button[value=always] { color: var(--vscode-button-secondaryForeground);
           background: var(--vscode-button-secondaryBackground); border-color: var(--vscode-input-border, gray); }
  button:disabled { opacity: 0.5; cursor: default; }
  textarea { display: block; box-sizing: border-box; width: 100%; color: var(--vscode-input-foreground);
             background: var(--vscode-input-background); border: 1px solid var(--vscode-input-border, gray); }`;

export function page(body: string, script = ""): string {
  const nonce = randomUUID();
  const policy = `default-src 'none'; form-action 'none'; style-src 'nonce-${nonce}'; script-src 'nonce-${nonce}'`;
  return `<!DOCTYPE html><html lang="en">
    <head><meta http-equiv="Content-Security-Policy" content="${policy}"><style nonce="${nonce}">${STYLE}</style></head>
    <body>${body}${script && `<script nonce="${nonce}">${script}</script>`}</body></html>`;
}

export function showReport({ title, text, html: rendered }: Report): void {
  const panel = window.createWebviewPanel("agentd.report", title, BESIDE, { localResourceRoots: [] });
  panel.webview.html = page(`<h2>${html(title)}</h2>${rendered ?? `<pre>${html(text)}</pre>`}`);
}
