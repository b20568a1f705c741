// Changes to the store as a whole. The PostgreSQL store states the same rules in SQL.
import { hasEnded } from "../../core/state/status.ts";
import type { StateChange, StateChanged, StoreState } from "../store.ts";
import { addContents } from "./contents.ts";
import { fenced, pastLostHistory, type RunRecord, restored, sealedByMove } from "./rules.ts";
import type { Loss, Tables } from "./tables.ts";
import { addPastWrite } from "./writes.ts";

/** The state, once any restore that the storage shows has been noticed. */
export function checkedState(tables: Tables, now: number): StoreState {
  const loss = tables.loss();
  return loss ? noticeRestore(tables, loss, now) : tables.state();
}

export function noticeRestore(tables: Tables, { cause, quiet }: Loss, now: number): StoreState {
  const before = tables.state();
  const mark = { at: Math.max(now, (before.noticedAt ?? -1) + 1), quiet };
  changeRuns(tables, (run) => (hasEnded(run.row.status) ? run : restored(run, mark, now)));
  const version = pastLostHistory(before.version, now);
  const state = { ...before, version, restored: { ...mark, cause }, noticedAt: mark.at };
  tables.setState(state);
  tables.hint();
  return state;
}

export function changeState(tables: Tables, change: StateChange, before: StoreState, now: number): StateChanged {
  const { version, set, pastWrites = [], contents = {} } = change;
  if (version !== before.version) return { now, kind: "stale", state: before, taken: [] };
  if (change.ifEmpty && tables.idsAfter(0, 1).length > 0) return { now, kind: "refused", state: before, taken: [] };
  if (set.secret !== undefined) {
    const hasWrites = tables.recordsAfter("", 1).length + tables.writesAfter(0, 1).length > 0;
    if (hasWrites) return { now, kind: "refused", state: before, taken: [] };
    changeRuns(tables, (run) => fenced(run, now));
  }
  if (set.movedTo && !before.movedTo) changeRuns(tables, sealedByMove);
  for (const past of pastWrites) addPastWrite(tables, past);
  const taken = addContents(tables, contents);
  const state = { ...before, ...set, ...(set.keyring && { secret: "" }), version: version + 1 };
  tables.setState(state);
  if (set.movedFrom?.next === null) tables.hint();
  return { now, kind: "changed", state, taken };
}

function changeRuns(tables: Tables, change: (run: RunRecord) => RunRecord): void {
  for (const id of tables.unfinished()) {
    const run = tables.find(id);
    if (typeof run !== "string") tables.update(run, change(run));
  }
}
