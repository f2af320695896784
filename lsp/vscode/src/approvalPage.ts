/** The page that asks for one permission or one answer. */

import { page } from "./page";
import type { Approval, Response } from "./protocol";
import { escaped, html } from "./text";

// The buttons wake late, so that a click meant for what was there before, or half a double click, answers nothing.
const SCRIPT = `
  const editor = acquireVsCodeApi();
  for (const button of document.querySelectorAll("button")) {
    setTimeout(() => { button.disabled = false; }, 700);
    button.onclick = () => editor.postMessage({
      id: document.querySelector("main").dataset.id,
      verdict: button.value,
      text: button.dataset.choice ?? document.querySelector("textarea").value,
    });
  }`;

export function approvalPage(approval: Approval): string {
  const [heading, controls] =
    approval.kind === "question"
      ? ["An agent has a question", question(approval)]
      : ["An agent asks for permission", permission(approval)];
  const body = `<h2>${heading}</h2><pre id="request">${html(approval.text)}</pre>${controls}`;
  return page(`<main data-id="${escaped(approval.id)}">${body}</main>`, SCRIPT);
}

function permission({ rules }: Approval): string {
  const always = `${button("always", "Always allow")}<p>Always allow saves:</p><pre>${html(rules.join("\n"))}</pre>`;
  return (
    field("A reason, if you deny") +
    button("deny", "Deny") +
    button("once", "Allow once") +
    (rules.length ? always : "")
  );
}

function question({ choices }: Approval): string {
  const offered = choices.map((choice) => button("answer", choice, `data-choice="${escaped(choice)}"`));
  return offered.join("") + field("Your answer") + button("deny", "Decline") + button("answer", "Send");
}

function button(verdict: Response["verdict"], label: string, attributes = ""): string {
  return `<button disabled value="${verdict}" ${attributes}>${html(label)}</button>`;
}

function field(label: string): string {
  return `<textarea rows="2" aria-label="${label}" placeholder="${label}"></textarea>`;
}
