// What the server answers, and the offline page in its place. Times are nanoseconds.

export type Span = [from: number, to: number];

export interface Name {
  key: number;
  text: string;
  /** What is shown, if that is not the text. */
  short: string | null;
  /** What patterns match, if that is not the text. */
  function: string | null;
  kind: "root" | "unnamed" | "kernel" | "jit" | "user";
  inlined: boolean;
  module: string | null;
  source: string | null;
}

export interface Thread {
  pid: string | null;
  tid: string | null;
  comm: string | null;
}

export interface Command {
  is_batch: boolean;
  traces: string[];
  options: [option: string, value: string | null][];
  time: [from: number, to: number | null];
}

export interface Overview {
  about: {
    title: string;
    /** The lines of the closing summary. */
    accounts: string[];
    notices: { severity: "damage" | "warning" | "note"; message: string }[];
    command: Command;
    retention: number | null;
  };
  event: string;
  unit: "samples" | "events" | "nanoseconds" | "bytes";
  threads: Thread[];
  span: Span | null;
}

export interface Heat {
  from: number;
  cell: number;
  rows: number;
  cells: number[];
}

export type Weights = [self: number, total: number, selfBefore: number, totalBefore: number];
export type Bar = [name: number | null, depth: number, start: number, width: number, ...Weights];
/** A `Bar` with its fields named. */
export interface FlameBar {
  name: number | null;
  depth: number;
  start: number;
  width: number;
  own: number;
  total: number;
  ownBefore: number;
  totalBefore: number;
}
export type Row = [name: number, ...Weights];

export interface List {
  count: number;
  rows: Row[];
}

export interface Answer {
  version: number;
  total: number;
  /** The total of the baseline, in a comparison. */
  before: number | null;
  samples: number;
  heat: Heat | null;
  threads: number[];
  bars: Bar[];
  zoomed: number;
  cut: boolean;
  matched: number | null;
  matches: number[];
  functions: List;
  neighbours: { name: number; callers: List; callees: List } | null;
  names: Record<number, Name>;
}

/** What a part of the page draws from. */
export interface View {
  overview: Overview;
  answer: Answer;
  state: URLSearchParams;
}

/** Sets parameters of the page's address; null or an empty list removes one. */
export type SetState = (changes: Record<string, string | string[] | null>, replacesHistory?: boolean) => void;

/** The data of an offline page. Samples are sorted by node; a time of -1 is none. */
export interface Data {
  overview: Overview;
  names: Name[];
  resolution: number;
  scale: number;
  nameIds: Float64Array;
  sizes: Float64Array;
  /** For each node, the index of its first sample; then their number. */
  firstSamples: Uint32Array;
  times: Float64Array;
  threads: Float64Array;
  weights: Float64Array;
  /** Twice the number of samples, plus 1 for an interval. */
  packedCounts: Float64Array;
}
