// Moving all that one store holds into another. The target is closed first, then the source is sealed for good, and the
// target opens only with the last page. Each step is a change of a store's state, so a repeated call goes on from there.

import { hasEnded } from "../../core/state/status.ts";
import { isMovingIn } from "../../stores/state.ts";
import type { Contents, MoreCommits, MovedRun, Place, StoreState } from "../../stores/store.ts";
import { type Clock, giveWay } from "../../util/clock.ts";
import { KeelsonError } from "../../util/errors.ts";
import { ENDED } from "../driver/notices.ts";
import { subscriptionOf } from "../driver/subscriptions.ts";
import { expectNotMoving } from "../io/known-state.ts";
import { listRows, NO_COMMITS } from "../io/load-row.ts";
import { isLeased } from "../io/row.ts";
import type { StoreConnection } from "../io/store-connection.ts";

export type MoveReport = {
  /** How many runs this call copied. A call that finishes an earlier one counts only the rest. */
  readonly runs: number;
};

const PARTS: readonly Place["part"][] = [
  "agents",
  "shared",
  "records",
  "writes",
  "counters",
  "permits",
  "usage",
  "schedules",
  "runs",
];
const START: Place = { part: "agents", after: null };

export async function move(from: StoreConnection, to: StoreConnection, clock: Clock): Promise<MoveReport> {
  await from.ready();
  await to.ready();
  const target = await reserve(from, to);
  let source = await from.state();
  while (!source.movedTo) {
    expectNotMoving(source);
    const set = { movedTo: { id: target.id, done: false } };
    source = (await from.changeState({ version: source.version, set })).state;
  }
  if (source.movedTo.id !== target.id) {
    // This target was closed for nothing.
    if (hasNothingYet(target)) await to.changeState({ version: target.version, set: { movedFrom: null } });
    throw movedElsewhere();
  }

  const { runs, taken } = await copy(from, to, source, clock);
  while (!source.movedTo?.done) {
    const set = { movedTo: { id: target.id, done: true } };
    source = (await from.changeState({ version: source.version, set })).state;
  }
  if (taken.length === 0) return { runs };
  throw new KeelsonError(
    "RUN_CONFLICT",
    `The move has finished without ${taken.join(", ")}, started as it began under an id that the target has too. ` +
      "Look at what it did in the old store, and finish its work by hand.",
  );
}

/** Closes the target and gives it the source's secret. Sealing cannot be undone, so every refusal comes before it. */
async function reserve(from: StoreConnection, to: StoreConnection): Promise<StoreState> {
  for (;;) {
    const [source, target] = [await from.state(), await to.state()];
    const reserved = target.movedFrom?.id === source.id;
    if (source.movedTo) return expectResumable(source.movedTo, target, reserved);
    try {
      await expectMovable(from, to, source, target);
    } catch (thrown) {
      // What looked wrong may be the work of a rival that is making the same move.
      if ((await from.state()).version === source.version) throw thrown;
      continue;
    }
    if (reserved) return target;
    const set = { secret: source.secret, movedFrom: { id: source.id, next: START } };
    const { kind, state } = await to.changeState({ version: target.version, set });
    if (kind === "changed") return state;
    if (kind === "refused") {
      throw refused(
        "The target has a history of writes under a secret of its own, which would be lost. Name a new store.",
      );
    }
  }
}

function expectResumable(
  movedTo: NonNullable<StoreState["movedTo"]>,
  target: StoreState,
  reserved: boolean,
): StoreState {
  if (movedTo.id !== target.id && !reserved) throw movedElsewhere();
  if (movedTo.id !== target.id || (reserved && !(movedTo.done && isMovingIn(target)))) return target;
  throw refused(
    "The target has lost what this move gave it. Restore a later backup of it, or an earlier one of the source.",
  );
}

async function expectMovable(
  from: StoreConnection,
  to: StoreConnection,
  source: StoreState,
  target: StoreState,
): Promise<void> {
  if (source.id === target.id) throw refused("The target is this same store, or a copy of it. Name another.");
  if (target.movedTo) throw refused("The target has itself moved. Name another store.");
  if (target.movedFrom?.id !== source.id) expectNotMoving(target);
  else if (!hasNothingYet(target)) {
    throw refused(
      "The target has had this store's runs already, so this is a copy from before the move. Use the target.",
    );
  }
  expectNotMoving(source);
  await expectIdle(from);
  const shared = await sharedId(from, to);
  if (shared !== undefined) throw refused(`Both stores have a run with the id ${shared}. Name another store.`);
}

function hasNothingYet({ movedFrom }: StoreState): boolean {
  return movedFrom?.next?.part === START.part && movedFrom.next.after === START.after;
}

/** A run that is claimed after this look is fenced by the seal, as if its worker had died. */
async function expectIdle(store: StoreConnection): Promise<void> {
  for await (const row of listRows(store.of(null), { status: ["running"] })) {
    if (!isLeased(row, store.time.earliest())) continue;
    throw new KeelsonError(
      "RUN_BUSY",
      `A worker holds run ${row.id}, so nothing was moved. Stop the workers, and move again.`,
    );
  }
}

async function sharedId(from: StoreConnection, to: StoreConnection): Promise<string | undefined> {
  if ((await to.contents({ part: "runs", after: null })).last === null) return undefined;
  for await (const { id, tenant } of listRows(from.of(null), {}))
    if ((await to.of(tenant).load(id, NO_COMMITS)) !== "missing") return id;
  return undefined;
}

/** Each page is stored together with the place after it, so none is added twice, by a rival either. */
async function copy(
  from: StoreConnection,
  to: StoreConnection,
  source: StoreState,
  clock: Clock,
): Promise<{ readonly runs: number; readonly taken: readonly string[] }> {
  const report = { runs: 0, taken: [] as string[] };
  for (let target = await to.state(); target.movedFrom?.next; await giveWay(clock)) {
    const place = target.movedFrom.next;
    const page = await from.contents(place);
    const part = page.last === null ? PARTS[PARTS.indexOf(place.part) + 1] : place.part;
    const movedFrom = { id: source.id, next: part ? { part, after: page.last } : null };
    const runs = page.contents.runs?.map((run) => (isRun(run) ? arriving(run, source, to.time.earliest()) : run));
    const contents: Contents = { ...page.contents, runs };
    const set = {
      movedFrom,
      restored: target.restored ?? source.restored,
      ...(source.subscriptions && { subscriptions: { ...source.subscriptions, ...target.subscriptions } }),
      ...(source.scheduled && { scheduled: source.scheduled }),
    };
    const { kind, state, taken } = await to.changeState({ version: target.version, set, contents });
    if (kind === "changed") report.runs += (runs?.filter(isRun).length ?? 0) - taken.length;
    report.taken.push(...taken);
    target = state;
  }
  return report;
}

function isRun(each: MovedRun | MoreCommits | string): each is MovedRun {
  return typeof each !== "string" && "row" in each;
}

/** Each live run is due, and its first worker works out again what it waits for. So is one whose end is still to be told. */
function arriving(run: MovedRun, source: StoreState, now: number): MovedRun {
  const { row } = run;
  const asleep = row.parent !== null && row.head.seq === 1 && run.inboxPosted === 0;
  const since = subscriptionOf(source, "ended", row.agent, now)?.since ?? Infinity;
  const untold = row.parent === null && row.updatedAt >= since && !row.delivered.split(" ").includes(ENDED);
  const wakeAt = (hasEnded(row.status) && !untold) || row.sealed || asleep ? null : now;
  return { ...run, row: { ...row, status: row.status === "running" ? "ready" : row.status, leaseUntil: null, wakeAt } };
}

function movedElsewhere(): KeelsonError {
  return refused("This store has moved, or begun to move, to a different store. Repeat that move, and use that store.");
}

function refused(why: string): KeelsonError {
  return new KeelsonError("MOVE_REFUSED", `Nothing was moved. ${why}`);
}
