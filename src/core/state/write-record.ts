// What a store keeps of each write's identity, and how a run's commits change it.

/** The store may have lost some of this run's history, so a write that it is about to make may have happened. */
export type Mark = {
  /** When the loss was noticed. A later restore replaces the mark. */
  readonly at: number;
  /** The store knows that no attempt was unsettled when the lost history ended, so none can still land. */
  readonly quiet: boolean;
};

export type WriteRecord = {
  /** Raised by each write that was made or refused. It never falls. */
  readonly count: number;
  /** The latest write that was made. `count` is the record's count just after it. */
  readonly last: {
    readonly runId: string;
    readonly family: string;
    readonly at: number;
    readonly count: number;
  } | null;
  /**
   * The call whose attempt is unsettled. `goneAt` is null while its run may settle it. If that run is quarantined and
   * unleased, has moved or has ended, `goneAt` is the `seq` of its head. If it is not in this store, it is 0.
   */
  readonly holder: { readonly runId: string; readonly call: string; readonly goneAt: number | null } | null;
};

/** `call` names the call within the appending run. `erasedWith` is the run whose erasure removes the record, if any does. */
type Change = { readonly identity: string; readonly call: string; readonly erasedWith: string | null };

export type WriteChange =
  /** Needs the record to be at `count`, and to have no holder but this call, or `takeOver` with that very `goneAt`. */
  | (Change & {
      readonly kind: "claim";
      readonly count: number;
      readonly takeOver?: { readonly runId: string; readonly goneAt: number };
    })
  /** The three others never conflict, create the record if need be, and clear the holder if it is this call. */
  | (Change & { readonly kind: "release" })
  /** Raises the count. */
  | (Change & { readonly kind: "refused" })
  /** Raises the count and sets `last`. With `listed`, `runtime.writes` shows it. */
  | (Change & { readonly kind: "written"; readonly family: string; readonly listed?: ListedWrite });

/**
 * A write with a `keyIdentity` stays listed when its run is erased. That is the same in every tenant, so one search finds a
 * key in them all. `approvedBy` is what `listedApprovers` gives.
 */
export type ListedWrite = {
  readonly tool: string;
  readonly keyIdentity: string | null;
  readonly approvedBy: string | null;
};

export const NO_WRITES: WriteRecord = { count: 0, last: null, holder: null };
