// The shapes that the server sends. `ledger/README.md` explains a receipt's fields.

interface Changes {
  labels?: string[];
  removed_labels?: string[];
  type?: string | null;
  removed_type?: string | null;
}

interface Receipt extends Changes {
  seq: number;
  ts: string;
  kind: string;
  prev: string;
  host?: string;
  repo?: string;
  issue_id?: number;
  decision?: number;
  review?: number | null;
  event?: string;
  verdict?: string;
  duplicate_of?: number;
  supersedes?: number;
  priority?: number | null;
  confidence?: number | null;
  model?: string;
  served_by?: string;
  tokens?: number | null;
  cost?: number;
  title?: string;
  category?: string;
  similar?: number[];
  close?: string;
  closed?: string;
  reopened?: boolean;
  until?: string;
  by?: string;
  via?: string;
  message?: string;
  url?: string;
  attempts?: { model: string; outcome: string }[];
  imported?: boolean;
  prompt_hash?: string;
  exchange_hash?: string;
  /** The server fills in these from the stored words, where they may be shown. */
  short?: string | null;
  reply?: string | null;
  comment?: string | null;
  reason?: string | null;
  /** `current`, `replaced` or `undone`. */
  mark?: string | null;
}

interface Story {
  /** Null if the line is damaged. */
  receipt: Receipt | null;
  line: string | null;
  receipts: Receipt[];
  is_redacted?: boolean;
  /** The review that an undo would take back. */
  undoable?: number | null;
  people_said?: { seq: number; category: string } | null;
  differences?: { since: number; changes: string[]; removed: string[]; added: string[] } | null;
}

interface Evidence {
  learnt_from: Record<string, number>;
  categories: Record<string, number>;
  labels: Record<string, number>;
  phrases: string[];
  similar: { number: number; title: string; category?: string; similarity: number }[];
  labelled_like_it?: Evidence["similar"];
}

interface Service {
  health: {
    scanning: boolean;
    last_scan: string | null;
    next_scan: string | null;
    due: number;
    resting: { model: string | null; outcome: string; until: string }[];
  };
  scans_finished: number;
  person: string | null;
  notices: string[];
  sources: { name: string | null; is_given: boolean; last_scan: string | null; error: string | null }[];
  sending: { sent: number; failed: number; unsent: number; next_try: string | null };
  webhook: { last_delivery: string | null } | null;
  can_draft: boolean;
  demo: boolean;
}

interface Status {
  receipts: number;
  head: string;
  damage: string | null;
  private: boolean;
  repos: string[];
  verdicts: string[];
  models: string[];
  people: string[];
  /** When a static site was written. It has no `service`. */
  exported?: string;
  service?: Service;
}

interface Plan extends Changes {
  category: string;
  close: string | null;
  remarks: string[];
}

interface Card extends Receipt {
  lane: string;
  why: string;
  plan: Plan;
  asking: Changes;
  was_unsent: boolean;
  closes_as: string | null;
  group: string | null;
  issue: {
    author: string;
    pull_request: boolean;
    labels: string[];
    type: string | null;
    upvotes: number;
    created: string | null;
  } | null;
}

interface Queue {
  counts: Record<string, number>;
  total: number;
  receipts: Card[];
}

interface Post {
  author: string;
  roles: string[];
  time: string | null;
  /** Null if it was redacted. */
  html: string | null;
}

interface Heading {
  number: number;
  title: string;
  state: string;
  url?: string | null;
}

interface Original extends Heading {
  post?: Post;
  draft: string;
}

interface Thread {
  posts: Post[];
  left_out: number;
  last_comment?: number;
  similar: Heading[];
  original?: Original | null;
  categories: string[];
  labels: string[];
  warning?: string | null;
}

interface SavedReply {
  name: string;
  text: string;
  uses: number;
}

interface Review {
  decision: number;
  approve?: boolean;
  dismiss?: boolean;
  until?: string;
  undo?: boolean;
  retry?: boolean;
  reason?: string;
  category?: string;
  labels?: string[];
  priority?: number;
  duplicate_of?: number;
  comment?: string;
  ask?: boolean;
  close?: string;
  shown?: Changes;
  last_comment?: number;
}

interface ReviewResult {
  decision: number;
  error?: string;
  message?: string | null;
  send?: boolean;
  plan?: Plan;
}

/** The editor's choices, as the browser keeps them. */
interface Draft {
  category?: string;
  priority?: number;
  duplicate_of?: number;
  close?: string;
  added: string[];
  dropped: string[];
  text: string;
  isTyped: boolean;
  /** Undefined until the reviewer types or ticks. */
  post?: boolean;
  ask: boolean;
  reason: string;
  /** The decision that was approved with it. */
  approved?: number;
  saved: number;
}

interface Tally {
  decisions: number;
  tokens: number;
  failed_calls: number;
  agreed: number;
  judged: number;
}

interface Detection {
  proposed: number;
  given: number;
  precision: number | null;
  recall: number | null;
}

interface Finding {
  id: string;
  message: string;
  count: number;
}

interface Stats {
  agreement: { agreed: number; judged: number };
  gate: Record<string, number>;
  backlog: Record<string, number>;
  first_response: { week: string; opened: number; answered: number; median_hours: number | null }[];
  by_label: Record<string, Detection>;
  urgency: Detection;
  duplicates: Detection;
  tokens: number;
  cost: number | null;
  budgets: {
    provider: string;
    requests: number;
    tokens: number;
    cost?: number;
    budget: { requests: number; tokens: number; dollars: number | null } | null;
    binds: [string, number] | null;
  }[];
  receipts: number;
  decisions: number;
  by_model: Record<string, Tally>;
  by_verdict: Record<string, Tally>;
  by_day: Record<string, Tally>;
  by_confidence: { decisions: number; agreed: number; judged: number; expected: number }[];
  findings: Finding[];
}

interface View {
  /** Fetches what the address asks for. */
  load(): Promise<void>;
  /** All that the view should show now. */
  draw(): HTMLElement;
  /** Drops what was fetched. */
  forget(): void;
  keys?: Record<string, () => unknown>;
}
