/** What the server last said, for the views to draw. */

import { basename } from "node:path";
import { EventEmitter, Uri } from "vscode";
import type { Approval, Repository } from "./protocol";

const MOST_PRESSING_FIRST = ["blocked", "running", "not-reviewed", "unknown", "reviewed"];

export class State {
  server: "starting" | "running" | "stopped" | "missing" | "untrusted" = "starting";
  repositories: Repository[] = [];
  /** Oldest first. */
  approvals: Approval[] = [];

  private readonly changed = new EventEmitter<void>();
  readonly onChange = this.changed.event;

  update(change: Partial<Pick<State, "server" | "repositories" | "approvals">>): void {
    Object.assign(this, change);
    this.changed.fire();
  }

  /** Waits for the server to report something, since it may not know yet what another program has just done. */
  async until(condition: () => boolean): Promise<void> {
    while (!condition()) {
      await new Promise<void>((resolve) => {
        const listener = this.onChange(() => resolve(void listener.dispose()));
      });
    }
  }

  get findings() {
    return this.repositories.flatMap(({ findings }) => findings);
  }

  /** A proposal or a job whose checkout is not known is listed by every worktree, and is shown once. */
  get proposals() {
    return unique(
      this.repositories.flatMap(({ proposals }) => proposals),
      ({ id }) => id,
    );
  }

  get jobs() {
    return unique(
      this.repositories.flatMap(({ jobs }) => jobs),
      ({ id }) => id,
    );
  }

  get conversations() {
    return this.repositories.flatMap(({ conversation }) => conversation ?? []);
  }

  get failures() {
    return this.repositories.flatMap(({ failures }) => failures);
  }

  get teams() {
    return this.clones.flatMap(({ uri, teams }) => teams.map((team) => ({ ...team, uri })));
  }

  get costToday() {
    return this.clones.reduce((sum, { costToday }) => sum + costToday, 0);
  }

  /** The root whose status most needs attention. */
  get pressing(): Repository | undefined {
    const rank = ({ status }: Repository) => MOST_PRESSING_FIRST.indexOf(status.state);
    return [...this.repositories].sort((first, second) => rank(first) - rank(second))[0];
  }

  /** What `agentd status` says about every root. */
  get summary(): string {
    const lines = this.repositories.map(({ uri, status }) =>
      [this.nameOf(uri), status.text].filter(Boolean).join(": "),
    );
    return lines.join("\n") || "No git repository is open.";
  }

  /** A root's name, which is needed only if several are open. */
  nameOf(root: string): string | false {
    return this.repositories.length > 1 && basename(Uri.parse(root).fsPath);
  }

  /** One root for each repository, since its linked worktrees share their teams and their spending. */
  private get clones() {
    return unique(this.repositories, ({ gitDir }) => gitDir);
  }
}

function unique<T>(items: T[], key: (item: T) => string): T[] {
  const byKey = new Map<string, T>();
  for (const item of items) if (!byKey.has(key(item))) byKey.set(key(item), item);
  return [...byKey.values()];
}
