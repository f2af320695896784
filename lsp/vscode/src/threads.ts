/** Shows each finding of an open file as a comment thread under its line, and a proposal's checks in its preview. */

import {
  CommentMode,
  type CommentThread,
  CommentThreadCollapsibleState,
  commands,
  comments,
  type Disposable,
  MarkdownString,
  Range,
  Uri,
  window,
} from "vscode";
import type { Finding } from "./protocol";
import type { Row } from "./rows";
import type { State } from "./state";

/** A thread's buttons are given the thread, and read its argument as they do a row's. */
type Thread = CommentThread & Pick<Row, "argument">;

interface Content {
  line: number;
  label: string;
  markdown: string;
  contextValue: string;
}

const { Collapsed, Expanded } = CommentThreadCollapsibleState;
const controller = comments.createCommentController("agentd", "agentd");
const PAUSE_MILLISECONDS = 700;
const ICON = Uri.joinPath(Uri.file(__dirname), "../media/icon.png");

export function findingThreads(state: State): Disposable[] {
  const shown = new Map<string, { thread: Thread; drawn: string }>();
  let wanted: string | undefined;

  const follow = () => {
    const gone = new Set(shown.keys());
    for (const finding of state.findings) {
      const content = contentOf(finding);
      if (!content) continue;
      const key = keyOf(finding);
      const isGrave = finding.severity === "critical" || finding.severity === "high";
      const known = shown.get(key);
      const drawn = JSON.stringify({ ...content, line: undefined });
      let thread = known?.thread;
      // A thread is replaced and never updated: once clicked, it would take the keyboard at every update.
      if (!thread || known?.drawn !== drawn || thread.range?.start.line !== content.line - 1) {
        const isExpanded = thread ? thread.collapsibleState === Expanded : isGrave;
        thread?.dispose();
        thread = createThread(Uri.parse(finding.uri), content, finding, isExpanded);
      }
      if (key === wanted) {
        thread.collapsibleState = Expanded;
        wanted = undefined;
      }
      shown.set(key, { thread, drawn });
      gone.delete(key);
    }
    for (const key of gone) {
      shown.get(key)?.thread.dispose();
      shown.delete(key);
    }
  };

  // VS Code leaves a thread on the screen if it is removed while it is still being drawn, so changes are spaced out.
  let timer: NodeJS.Timeout | undefined;
  const followSoon = () => {
    if (timer) return;
    timer = setTimeout(() => {
      timer = undefined;
      follow();
    }, PAUSE_MILLISECONDS);
  };

  // A file that was closed gets its threads only once the server has seen it open.
  const reveal = async (finding: Finding) => {
    await window.showTextDocument(Uri.parse(finding.uri), { selection: rangeAt(finding.line) });
    wanted = keyOf(finding);
    followSoon();
  };
  return [controller, state.onChange(followSoon), commands.registerCommand("agentd.revealFinding", reveal)];
}

function keyOf({ uri, id }: Finding): string {
  return `${uri} ${id}`;
}

function contentOf({ thread, severity, evidence, changed }: Finding): Content | undefined {
  if (!thread) return undefined;
  const kinds = ["agentd.finding", thread.hasSuggestion && "suggestion", thread.hasReproduction && "reproduction"];
  return {
    line: thread.line,
    label: [`${severity} severity`, evidence, changed && "changed since its review"].filter(Boolean).join(" · "),
    markdown: thread.markdown,
    contextValue: kinds.filter(Boolean).join("."),
  };
}

export function createThread(
  uri: Uri,
  content: Content,
  about: { id: string; root: string },
  isExpanded: boolean,
): Thread {
  const author = { name: "agentd", iconPath: ICON };
  const comment = { author, body: new MarkdownString(content.markdown), mode: CommentMode.Preview };
  const thread: Thread = controller.createCommentThread(uri, rangeAt(content.line), [comment]);
  thread.argument = { id: about.id, uri: about.root };
  thread.canReply = false;
  thread.collapsibleState = isExpanded ? Expanded : Collapsed;
  thread.label = content.label;
  thread.contextValue = content.contextValue;
  return thread;
}

function rangeAt(line: number): Range {
  return new Range(line - 1, 0, line - 1, 0);
}
