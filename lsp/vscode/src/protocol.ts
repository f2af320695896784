/** What the server sends beyond LSP. docs/editor-protocol.md is the contract. */

export interface Finding {
  id: string;
  root: string;
  uri: string;
  path: string;
  line: number;
  severity: "critical" | "high" | "medium" | "low";
  evidence: string;
  changed: boolean;
  title: string;
}

export interface Proposal {
  id: string;
  root: string;
  title: string;
  state: "working" | "ready" | "applied";
  partial: boolean;
  failing: boolean;
  caveat: string | null;
  files: string[];
}

export interface Job {
  id: string;
  root: string;
  kind: string;
  title: string;
  state: string;
  status: string;
  cost: number;
}

export interface Failure {
  id: string;
  root: string;
  kind: string;
  title: string;
  reason: string;
}

export interface Status {
  state: "blocked" | "running" | "not-reviewed" | "unknown" | "reviewed";
  label: string;
  text: string;
  since: number | null;
  remedy: "review" | "credentials" | null;
}

export interface Team {
  id: string;
  kind: "team" | "review";
  title: string;
  state: string;
  status: string;
  cost: number;
  members: Member[];
  tasks: Task[];
}

export interface Member {
  name: string;
  state: "working" | "idle" | "dead" | "stopped" | "interrupted";
  status: string;
  task: string | null;
  cost: number;
}

export interface Task {
  id: string;
  subject: string;
  state: "pending" | "blocked" | "in_progress" | "completed";
  status: string;
}

export interface Repository {
  uri: string;
  gitDir: string;
  connected: boolean;
  status: Status;
  findings: Finding[];
  proposals: Proposal[];
  jobs: Job[];
  failures: Failure[];
  teams: Team[];
  incomplete: string | null;
  costToday: number;
}

export interface Approval {
  id: string;
  kind: "permission" | "question";
  text: string;
  rules: string[];
  choices: string[];
}

export interface Response {
  id: string;
  verdict: "once" | "always" | "deny" | "answer";
  text?: string;
}

export interface Report {
  title: string;
  text: string;
}

export interface Ready extends Report {
  id: string;
  root: string;
  caveat: string | null;
}

export interface Preview extends Report {
  id: string;
  caveat: string | null;
  files: { path: string; before: string | null; after: string | null }[];
}
