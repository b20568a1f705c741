// Puts one seeded sequence of calls to the memory store and to others, and throws at the first answer that differs.
import { deepStrictEqual } from "node:assert";
import { KeelsonError, memoryStore, type Store } from "../../../src/index.ts";
import { type Clock, systemClock } from "../../../src/util/clock.ts";
import { Random } from "../../simulator/random.ts";
import { Arguments } from "./arguments.ts";
import { type Call, callsWith, everything } from "./calls.ts";

/** A new store that goes by the clock. One that cannot be given a clock is told each new time. */
export type Opener = (clock: Clock) => Promise<{ store: Store; setTime?: (now: number) => Promise<unknown> }>;

const START = 1_800_000_000_000;

/** Gives what the calls came to, such as "append: fenced", to show what the sequence reached. */
export async function compare(seed: number, length: number, others: Record<string, Opener>) {
  let [now, step] = [START, 0];
  const clock = { ...systemClock, now: () => now };
  const openers: Record<string, Opener> = { memory: async () => ({ store: memoryStore({ clock }) }), ...others };
  const sides = await Promise.all(Object.entries(openers).map(([name, open]) => sideOf(name, open, clock)));
  const model = sides[0].store;
  const random = new Random(seed);
  const some = new Arguments(random, model, clock.now);
  const makers = Object.entries(callsWith(some, () => step > length * 0.9));
  const tickets = makers.flatMap(([method, [weight, make]]) => Array(weight * 10).fill({ method, make }));
  const reached = new Set<string>();

  async function put(method: string, { args, ask = (store) => store[method](...args) }: Call) {
    // Now and then a writer has the wrong keys.
    const keyring = random.chance(0.02) ? "ring 1" : (await model.state()).state.keyring?.id;
    const [expected, ...answers] = await Promise.all(sides.map((side) => side.answer(ask, keyring)));
    for (const [at, answer] of answers.entries()) {
      try {
        deepStrictEqual(answer, expected);
      } catch (error) {
        const where = `${sides[at + 1].name} differs from memory at call ${step} of seed ${seed}, at time ${now}`;
        error.message = `${where}: ${method}(${JSON.stringify(args).slice(1, -1)})\n${error.message}`;
        throw error;
      }
    }
    reached.add(method);
    for (const outcome of outcomesIn(expected)) reached.add(`${method}: ${outcome}`);
  }

  try {
    for (; step < length; step++) {
      if (random.chance(0.15)) {
        now += random.pick([1, 10, 10, 100, 100, 1_000]);
        await Promise.all(sides.map(({ setTime }) => setTime?.(now)));
      }
      const { method, make } = random.pick(tickets);
      await put(method, await make());
    }
    await put("contents", { args: [], ask: everything });
    return reached;
  } finally {
    await Promise.all(sides.map(({ store }) => store.close()));
  }
}

async function sideOf(name: string, open: Opener, clock: Clock) {
  const { store, setTime } = await open(clock);
  const { id, secret } = (await store.state()).state;
  // Each view keeps its own turns between tenants.
  const views = new Map<string | undefined, Store>([[undefined, store]]);

  /** As JSON, without the two random values that each store is made with. */
  async function answer(ask: NonNullable<Call["ask"]>, keyring: string | undefined) {
    if (!views.has(keyring)) views.set(keyring, store.under(keyring));
    const given = await ask(views.get(keyring), name).catch((thrown) => {
      return { thrown: thrown instanceof KeelsonError ? thrown.code : String(thrown) };
    });
    return JSON.parse(JSON.stringify(given ?? null, (_, value) => (value === id || value === secret ? "own" : value)));
  }
  return { name, store, setTime, answer };
}

function outcomesIn(answer): unknown[] {
  if (typeof answer !== "object" || answer === null) return [answer];
  const { thrown, kind, stale, more, results = [], created = [], leases = [], snapshot } = answer;
  const each = [...results.map(({ kind }) => kind), ...created, ...leases.map(({ held }) => held)];
  const any = Object.values(answer.rows ?? answer.newer ?? answer).some(Boolean);
  return [thrown, kind, stale && "stale", more && "more", snapshot && "snapshot", any && "some"]
    .filter(Boolean)
    .concat(each);
}
