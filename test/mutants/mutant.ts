/** `from` must occur exactly once in the file, which is under src. */
type Edit = readonly [file: string, from: string, to: string];

/** A bug, and the simulator's rules of which one must catch it. Where the code has two guards, it removes both. */
export type Mutant = {
  readonly name: string;
  readonly rules: readonly string[];
  readonly edits: readonly Edit[];
  /** For a bug that few seeds meet: the seed to try first. Every fiftieth after it tells the same kind of story. */
  readonly seed?: number;
};
