/** What the server sends beyond LSP. docs/editor-protocol.md is the contract. */

export interface Finding {
  id: string;
  uri: string;
  path: string;
  line: number;
  severity: "critical" | "high" | "medium" | "low";
  evidence: string;
  title: string;
}

export interface Proposal {
  id: string;
  title: string;
  state: "working" | "ready" | "applied";
  partial: boolean;
  failing: boolean;
  files: string[];
}

export interface Job {
  id: string;
  kind: string;
  title: string;
  state: string;
  status: string;
  cost: number;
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
  connected: boolean;
  findings: Finding[];
  proposals: Proposal[];
  jobs: Job[];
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

export interface Preview extends Report {
  id: string;
  files: { path: string; before: string | null; after: string | null }[];
}
