/** Asks which branch, tag or commit an edit starts from. */

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { Uri, window } from "vscode";
import { line, type Prompt } from "./prompts";
import { inert } from "./text";

const LIST_REFS = ["for-each-ref", "--sort=-creatordate", "--count=1000", "--format=%(refname:short) %(subject)"];
const ANOTHER = { label: "Another Commit…", ref: undefined, alwaysShow: true };

export const base: Prompt = async (given, state) => {
  const cwd = Uri.parse(given.uri ?? state.repositories[0]?.uri ?? "").fsPath;
  const { stdout } = await promisify(execFile)("git", [...LIST_REFS, "refs/heads", "refs/remotes", "refs/tags"], {
    cwd,
  });
  const rows = [...stdout.matchAll(/^(\S+) (.*)$/gm)].map(([, ref = "", subject = ""]) => ({
    ref,
    label: inert(ref),
    description: inert(subject),
  }));
  const placeHolder = "Choose where the agent starts, in place of your files";
  const chosen = await window.showQuickPick([...rows, ANOTHER], { placeHolder });
  const answer = chosen && (await line("base", "Which commit?")({ ...given, base: chosen.ref }, state));
  return answer?.base ? answer : undefined;
};
