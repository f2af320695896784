/** What the server last said, for the views to draw. */

import { EventEmitter } from "vscode";
import type { Approval, Repository } from "./protocol";

export class State {
  server: "starting" | "running" | "stopped" | "missing" = "starting";
  repositories: Repository[] = [];
  /** Oldest first. */
  approvals: Approval[] = [];

  private readonly changed = new EventEmitter<void>();
  readonly onChange = this.changed.event;

  update(change: Partial<Pick<State, "server" | "repositories" | "approvals">>): void {
    Object.assign(this, change);
    this.changed.fire();
  }

  get findings() {
    return this.repositories.flatMap((each) => each.findings);
  }

  get proposals() {
    return this.repositories.flatMap((each) => each.proposals);
  }

  get jobs() {
    return this.repositories.flatMap((each) => each.jobs);
  }

  get teams() {
    return this.repositories.flatMap(({ uri, teams }) => teams.map((team) => ({ ...team, uri })));
  }

  get incomplete() {
    return this.repositories.flatMap((each) => each.incomplete ?? []);
  }
}
