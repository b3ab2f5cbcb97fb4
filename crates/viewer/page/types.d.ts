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
  /** Whether `--hide-std` removes all its frames. */
  standard: boolean;
  module: string | null;
  source: string | null;
}

export interface Thread {
  pid: string | null;
  tid: string | null;
  comm: string | null;
}

/** The samples of one thread that have the same labels. */
export interface Track {
  thread: number;
  /** One for each of the overview's labels. */
  values: string[];
}

export type Option = [name: string, value: string | null];

export interface Notice {
  severity: string;
  message: string;
}

export interface Command {
  is_batch: boolean;
  traces: string[];
  options: Option[];
  /** The transforms of a branch, which come after those among the options. */
  later_options: Option[];
  time: [from: number, to: number | null];
}

export interface Overview {
  about: {
    title: string;
    /** The lines of the closing summary. */
    accounts: string[];
    /** `module` is the file name of the module that a notice is about. */
    notices: (Notice & { module: string | null })[];
    command: Command;
    retention: number | null;
    /** Those that can be switched between; the first is the default. */
    events: string[];
    /** In milliseconds since 1970. */
    date_of_zero: number | null;
    compared: Compared | null;
    /** What a file holds, by the function's whole name. */
    sources: Record<string, Source> | null;
  };
  event: string;
  unit: "samples" | "events" | "nanoseconds" | "bytes";
  threads: Thread[];
  labels: string[];
  tracks: Track[];
  has_standard: boolean;
  span: Span | null;
}

export interface News {
  version: number;
  activity: string;
  /** The state of an input that is followed or recorded, in words. */
  live: string | null;
  /** Whether this version lacks times and labels, which are still being read. */
  preview: boolean;
  overview: Overview | null;
}

/** What `diff` has found. */
export interface Compared {
  headline: string | null;
  lines: string[];
  causes: string[][];
  significant: Record<string, boolean[]>;
  /** Whether the page has all that the test needs, and so can repeat it on other stacks. */
  can_repeat_test: boolean;
  is_absolute: boolean;
  runs: [before: number, after: number];
}

export interface SourceLine {
  file: string;
  line: number;
  text: string | null;
  self: number;
  total: number;
  inlined?: { name: string; lines: SourceLine[] }[];
}

export interface Instruction {
  address: string;
  text: string;
  self: number;
  total: number;
  file: string | null;
  line: number;
}

export interface Source {
  /** As in `annotate --json`. */
  function: { total: number; lines: SourceLine[]; instructions: Instruction[] } | null;
  notices: Notice[];
}

/** As in `outliers --json`. */
export interface Outlier {
  value: string;
  name: string;
  share: number;
  usual: number;
}

export type Step = [running: number, preempted: number, blocked: number, marked: number, hottest: number | null];

export interface Lanes {
  from: number;
  step: number;
  /** The first is that of all threads. */
  lanes: { thread: number | null; steps: Step[] }[];
}

export interface Heat {
  from: number;
  cell: number;
  rows: number;
  cells: number[];
  /** The part of each cell that holds a match of the search, or else the chosen function. */
  marked: number[] | null;
}

export type Weights = [self: number, total: number, selfBefore: number, totalBefore: number];
export type Bar = [name: number | null, depth: number, start: number, width: number, ...Weights, times?: Span];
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
  /** Only in a flame chart. */
  times?: Span;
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
  lanes: Lanes | null;
  threads: number[];
  tracks: number[];
  marked_tracks: number[] | null;
  bars: Bar[];
  zoomed: number;
  cut: boolean;
  can_chart: boolean;
  matched: number | null;
  matched_before: number | null;
  matches: number[];
  functions: List;
  neighbours: { name: number; callers: List; callees: List } | null;
  /** In a comparison, for the names of which either changed by more than noise: whether self did, and whether total did. */
  significant: Record<number, boolean[]> | null;
  names: Record<number, Name>;
}

/** What a part of the page draws from. */
export interface View {
  overview: Overview;
  answer: Answer;
  state: URLSearchParams;
  /** Why the answer lacks the search; otherwise empty. */
  searchError: string;
}

/** An event of null is the default one. */
export interface Backend {
  news(event: string | null, version: number, takesPreview: boolean): Promise<News>;
  selection(query: URLSearchParams): Promise<Answer>;
  hasSource(name: Name): boolean;
  /** What a source's lines are weighed in, in words. */
  sourceScope: string;
  source(state: URLSearchParams, name: Name): Promise<Source>;
  outliers(event: string | null, label: string): Promise<Outlier[]>;
}

/** Sets parameters of the page's address; null or an empty list removes one. */
export type SetState = (changes: Record<string, string | string[] | null>, replacesHistory?: boolean) => void;

/** The data of an offline page. Samples are sorted by node; a time of -1 is none. */
export interface Data {
  overview: Overview;
  names: Name[];
  /** The name of a stack whose frames are all hidden. */
  unknown: number;
  /** For each track and label, the name of its value. */
  values: number[][];
  lacksCounts: boolean;
  resolution: number;
  scale: number;
  nameIds: Float64Array;
  sizes: Float64Array;
  /** For each node, 1 if `--hide-std` removes it. */
  standardNodes: Float64Array;
  /** For each node, the index of its first sample; then their number. */
  firstSamples: Uint32Array;
  times: Float64Array;
  tracks: Float64Array;
  weights: Float64Array;
  /** Twice the number of samples, plus 1 for an interval. */
  packedCounts: Float64Array;
}

/** What a query chooses of an offline page's data. */
export interface Choice {
  /** For each node, whether its stacks are selected; and whether they are marked too. */
  inFocus: Uint8Array;
  marked: Uint8Array | null;
  /** Whether a node of the whole tree is left out. */
  hides: (node: number) => boolean;
  mergesRecursion: boolean;
  tracks: boolean[];
  search: boolean[] | null;
  /** The chosen function's name, or -1. */
  chosen: number;
}

/** A tree of selected stacks, with its nodes in depth-first order. */
export interface Stacks {
  nameIds: number[];
  parents: number[];
  ends: number[];
  owns: number[];
  totals: number[];
  ownSamples: number[];
  totalSamples: number[];
  placed: { sample: number; node: number; weight: number; count: number }[];
}
