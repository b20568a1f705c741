import { expect } from "vitest";
import { type Append, createRuntime, KeelsonError, memoryStore, type Runtime, type Store } from "../../src/index.ts";
import { sha256 } from "../../src/journal/canonical.ts";
import { endLine, sharedLine } from "../../src/runtime/io/export-file.ts";
import { manualClock } from "../../src/testing/manual-clock.ts";
import { addressOf } from "../../src/util/address.ts";
import { agentFor, type Sample, sharedBy } from "./corpus.ts";

/** Work is bounded by count, not by time, so that the bound holds on any machine. */
const MOST_STORE_CALLS = 1_500;

export function headOf(commits: readonly string[]) {
  return { seq: commits.length, digest: sha256(commits.at(-1) ?? "") };
}

export const exportOf = (commits: readonly string[]) =>
  [
    ...sharedBy(commits).map(sharedLine),
    ...commits,
    endLine(headOf(commits), { moved: true, part: 1, parts: 1 }),
    "",
  ].join("\n");

/** Puts commits in a store as they are, under the names that the run had before it was changed. */
export async function plant(
  store: Store,
  original: string,
  commits: readonly string[],
  head = headOf(commits),
  shared = sharedBy(commits),
) {
  const { id: name, tenant, agent, parent } = JSON.parse(original).entries[0];
  const [id, start] = [addressOf(tenant, name), { status: "ready", due: true }] as const;
  await store.create([
    { id, agent, parent: parent ? addressOf(tenant, parent.id) : null, labels: {}, head, commits, start, shared },
  ]);
}

/** Stores commits one at a time, each with its snapshot. */
export async function plantWithSnapshots(
  store: Store,
  id: string,
  commits: readonly string[],
  snapshots: Sample["snapshots"],
) {
  await plant(store, commits[0], commits.slice(0, 1), undefined, sharedBy(commits));
  await store.claim(id, { leaseMs: 1_000, explicit: true });
  const append = (count: number, rest: Partial<Append>) =>
    store.append([
      { id, epoch: 1, head: headOf(commits.slice(0, count)), inboxRead: 0, guarded: false, progress: true, ...rest },
    ]);
  for (let at = 1; at < commits.length; at++)
    await append(at, { commit: { text: commits[at], digest: sha256(commits[at]) }, snapshot: snapshots[at] });
  await append(commits.length, { release: { status: "ready", wakeAt: null, onCode: false, quarantine: null } });
}

/** The call's value, or its code. Anything else that it throws is a failure. */
export async function coded<T>(call: Promise<T>): Promise<{ value?: T; code?: string }> {
  try {
    return { value: await call };
  } catch (thrown) {
    if (!(thrown instanceof KeelsonError) || thrown.code === "INTERNAL") throw thrown;
    return { code: thrown.code };
  }
}

export type Prefix = { readonly sample: Sample; readonly commits: readonly string[] };

/** `runtime` is the view of the sample's tenant. */
export type Bench = { readonly runtime: Runtime; readonly store: Store };

/** Runs one case on a new runtime, and fails if the runtime logs a fault of its own or does not come to an end. */
export async function onBench<T>({ sample, commits }: Prefix, use: (bench: Bench) => Promise<T>) {
  const clock = manualClock({ start: JSON.parse(commits.at(-1)).at + 30_000 });
  const store = memoryStore({ clock, secret: "fuzz" });
  const faults: unknown[] = [];
  const { promise: endless, reject } = Promise.withResolvers<never>();
  let calls = 0;
  const counted = Object.entries(store).map(([name, method]) => [
    name,
    (...args: unknown[]) => {
      if (++calls <= MOST_STORE_CALLS) return method(...args);
      reject(new Error(`It made over ${MOST_STORE_CALLS} calls to the store.`));
      return new Promise(() => {});
    },
  ]);
  const runtime = await createRuntime({
    agents: [agentFor(sample, commits.length)],
    store: Object.fromEntries(counted),
    clock,
    onPending: () => {},
    onLog: (record) => (record.code === "INTERNAL" || record.code === "UNEXPECTED") && faults.push(record),
  });
  const view = sample.tenant === null ? runtime : runtime.forTenant(sample.tenant);
  const result = await clock.skipWaits(
    Promise.race([endless, use({ runtime: view, store }).finally(() => runtime.close())]),
  );
  expect(faults).toEqual([]);
  return result;
}

/** Every view of a run, then all that a person can do to it. Gives whether it was read as a valid run. */
export async function exercise({ runtime }: Bench, id: string) {
  const run = await runtime.get(id);
  const { ok } = await runtime.verify(id);
  const views = [runtime.journal, runtime.messages, runtime.checkpoint, runtime.export];
  const refusals = [];
  for (const view of views) refusals.push((await coded<unknown>(view(id))).code);
  expect(refusals).toEqual(views.map(() => (ok ? undefined : run.reason?.code)));
  await runtime.list();
  await runtime.check();

  const { value: resumed } = await coded(runtime.resume(id));
  if (!ok) {
    expect(resumed).toMatchObject({ status: "blocked", reason: run.reason, checkpoint: run.checkpoint });
    return false;
  }
  for (const { id: pending, kind } of resumed?.pending ?? []) {
    if (kind === "approval") await coded(runtime.approve(id, pending));
    else if ((await coded(runtime.resolve(id, pending, { happened: false }))).code) {
      await coded(runtime.resolve(id, pending, { happened: true, output: {} }));
    }
  }
  await coded(runtime.send(id, "hello"));
  await coded(runtime.resume(id));
  await coded(runtime.cancel(id));
  // Whatever the runtime added to a journal that it accepted, it must be able to read back.
  expect((await runtime.verify(id)).problems).toEqual([]);
  return true;
}

/** As `exercise`, for a run that `verify` objects to. It may be read wrongly or refused, but only with a code. */
export async function exerciseForged({ runtime }: Bench, id: string) {
  const attempt = async <T>(call: Promise<T>) => (await coded(call)).value;
  const views = [runtime.get, runtime.journal, runtime.messages, runtime.checkpoint, runtime.export];
  for (const view of views) await attempt<unknown>(view(id));
  await attempt(runtime.list());
  await attempt(runtime.check());
  for (const { id: pending, kind } of (await attempt(runtime.resume(id)))?.pending ?? [])
    await attempt(
      kind === "approval" ? runtime.approve(id, pending) : runtime.resolve(id, pending, { happened: false }),
    );
  await attempt(runtime.send(id, "hello"));
  await attempt(runtime.resume(id));
  await attempt(runtime.cancel(id));
  await runtime.delete(id);
}
