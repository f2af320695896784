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
  /** Null unless its file is open. */
  thread: { line: number; markdown: string; hasSuggestion: boolean; hasReproduction: boolean } | null;
}

export interface Proposal {
  id: string;
  root: string;
  title: string;
  state: string;
  stage: "working" | "waiting" | "applied";
  partlyTaken: boolean;
  headline: string;
  standing: string;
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
  /** Each is null until it is known. */
  hooks: boolean | null;
  credentials: boolean | null;
  findings: Finding[];
  proposals: Proposal[];
  conversation: { id: string; root: string; title: string } | null;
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
  /** The text rendered by the server, if it is Markdown. */
  html?: string | null;
  /** The job that a reply goes to, and its root. */
  job?: string;
  root?: string;
}

export interface Preview extends Omit<Proposal, "files"> {
  text: string;
  other: string | null;
  view: number | null;
  markdown?: string;
  html?: string;
  files: { path: string; line: number; before: string | null; after: string | null }[];
}

export interface Notice {
  type: number;
  message: string;
  title: string;
  command: string;
  argument: object;
}

export interface Restorable {
  id: string;
  title: string;
  detail: string;
}

export interface TranscriptPart {
  id: string;
  root: string;
  lines: string[];
  first: boolean;
}

export interface Conflict {
  id: string;
  root: string;
  text: string;
  ways: ("resolve" | "merge")[];
}

export interface Marker {
  uri: string;
  path: string;
  line: number | null;
}
