// The types that only the page has, and its flat views of the generated ones in `types.d.ts`.

type AnyKey<Union> = Union extends unknown ? keyof Union : never;
type AnyValue<Union, Key> = Union extends unknown ? (Key extends keyof Union ? Union[Key] : never) : never;

/** One object type with the fields of all members of `Union`. A field is optional unless every member has it. */
type MergeFields<Union> = Pick<Union, keyof Union> & { [Key in AnyKey<Union>]?: AnyValue<Union, Key> };

/** A stored line of any kind, which omits its empty fields. `ledger/README.md` explains each field. */
type Receipt = { seq: Seq; ts: Time; kind: ReceiptKind; prev: Hash } & MergeFields<
  ReceiptSubject | NonNullable<ReceiptRecord> | ReceiptAnnotations | Pick<CardFields, "review">
>;

/** A decision's stored line, with the card's fields added. Its `review` may be null, so `Receipt` allows that. */
type Card = Receipt & CardFields;

type ReviewResult = MergeFields<ReviewResultVariants>;

/** The `builtin` field of a decision's stored request and response. */
interface Evidence {
  learnt_from: Record<string, number>;
  categories: Record<string, number>;
  labels: Record<string, number>;
  phrases: string[];
  similar: { number: number; title: string; category?: string; similarity: number }[];
  labelled_like_it?: Evidence["similar"];
}

/** The editor's input, as stored in `localStorage`. Renaming a field discards it from existing drafts. */
interface EditorDraft {
  category?: string;
  priority?: number;
  duplicate_of?: number;
  close?: CloseReason;
  added: string[];
  dropped: string[];
  text: string;
  isTyped: boolean;
  /** Whether to post `text`. Undefined until the reviewer types a reply or sets the checkbox. */
  post?: boolean;
  ask: boolean;
  reason: string;
  /** The decision that was approved with this draft. */
  approved?: number;
  /** When the draft was saved, in milliseconds since the epoch. */
  saved: number;
}

interface View {
  /** Fetches the data that the URL selects. */
  load(): Promise<void>;
  /** Renders the view's complete content from the current state. */
  render(): HTMLElement;
  /** Discards the fetched data. */
  reset(): void;
  /** The handler of each keyboard shortcut, by `KeyboardEvent.key`. */
  shortcuts?: Record<string, () => unknown>;
}
