// Plays the runtime's driver for the real machine, synchronously.
import type { Action, ActionOf, Gives } from "../../../src/core/machine/action.ts";
import { runJobs } from "../../../src/core/machine/jobs.ts";
import { machine } from "../../../src/core/machine/machine.ts";
import { Session } from "../../../src/core/machine/session.ts";
import type { Call, Intent } from "../../../src/core/state/call.ts";
import { idleStatusOf } from "../../../src/core/state/idle-status.ts";
import { pendingOf } from "../../../src/core/state/pending.ts";
import { JournalError } from "../../../src/journal/commit.ts";
import { refundInWords, timeInWords } from "./words.ts";
import type { World } from "./world.ts";

/** Thrown to lose the session, as a killed worker does. */
export class Crash extends Error {}

export const RECEIPT = { output: "paid", bytes: 6 };
export const SECRET = "the store's secret";
export const TOKENS = { reserved: 1_000, used: 100 };

/** A synchronous loop cannot be timed out, so a machine that never stops is cut off here. */
const MOST_ACTIONS = 1_000;

/** One start or resume. `taken` is how many inbox items the session has been handed, counted from the first. */
type Drive = { readonly world: World; readonly session: Session; taken: number };

const ACTIONS: { readonly [K in Action["do"]]?: (drive: Drive, action: ActionOf<K>) => Gives<K> } = {
  commit(drive, { tail, claim, release }) {
    const { world, session } = drive;
    // As with a real store, a commit's answer is how the holder hears of new items.
    session.inbox.push(...world.inbox.slice(drive.taken));
    drive.taken = world.inbox.length;
    if ((tail.length > 0 || release) && session.inbox.length > 0) {
      world.transcript.say("commit refused: the inbox has an unread item");
      return false;
    }
    if (!world.records.change(claim ? [...session.settlements, claim] : session.settlements, "run", world.now)) {
      world.transcript.say("commit refused: its claim does not hold");
      return false;
    }
    const entries = [...session.draft, ...tail];
    const encoded = session.encode(tail);
    if (encoded) world.append(encoded, entries);
    world.inboxRead = drive.taken - session.inbox.length;
    session.acknowledge(tail, encoded);
    for (const { kind } of entries) world.happened(kind);
    return true;
  },
  writes: ({ world }, { identities }) => ({
    records: identities.map((each) => world.records.of(each)),
    mark: world.mark,
  }),
  revisions: ({ world }) => [...world.revisions],
  awaited: () => false,
  stage: (_, { stage, jobs }) => runJobs(stage, jobs),
  reread: ({ session }) => ({
    ok: true,
    value: { task: { value: session.run.task }, calls: new Map(), messageIssue: undefined },
  }),
  parse: (_, { input }) => ({ ok: true, value: { value: input } }),
  prepare: () => ({ ok: true, value: { tokens: TOKENS.reserved, usd: 0 } }),
  model({ world }) {
    const { model } = world.settings;
    const calls = world.replies.shift() ?? [];
    world.transcript.say(`* the ${model} model is called`);
    world.happened("model call");
    const ending = calls.length > 0 ? { text: "", finish: "tool-calls" } : { text: "Done.", finish: "stop" };
    return { kind: "proposal", model, calls, tokens: TOKENS.used, ...ending };
  },
  dispatch: ({ world }, { calls }) =>
    calls.map((call) => {
      if (call.effect === "read") {
        world.transcript.say(`* the order is looked up: ${world.order}`);
        return { kind: "returned", result: { output: world.order, bytes: 8 } };
      }
      const key = keyOf(call);
      // Only the bank behind an idempotent tool honours keys. Any other pays each time that it is asked.
      const pays = call.effect !== "idempotent" || !world.received.includes(key);
      world.received.push(key);
      const later = world.bankSays.shift();
      if (later) {
        world.transcript.say(
          `* the bank ${later.kind === "deferred" ? "queues" : "is too busy for"} ${refundInWords(call)} under ${key}`,
        );
        world.happened("request to the bank");
        return later;
      }
      if (pays) world.ledger.push({ key, input: call.input });
      world.transcript.say(`* the bank ${pays ? "pays" : "has already paid"} ${refundInWords(call)} under ${key}`);
      world.happened("payment");
      return { kind: "returned", result: RECEIPT };
    }),
  reconcile({ world }, { idempotencyKey }) {
    const paid = world.ledger.some(({ key }) => key === idempotencyKey);
    world.transcript.nameKey(idempotencyKey);
    world.transcript.say(`* the bank is asked about ${idempotencyKey}: ${paid ? "paid" : "no record"}`);
    return { ok: true, value: paid ? RECEIPT : "absent" };
  },
  validate: (_, { output, error }) =>
    error ? { error, bytes: error.length } : { output, bytes: JSON.stringify(output).length },
  sleep({ world }, { ms }) {
    world.now += ms;
    world.transcript.say(`sleeps until ${timeInWords(world.now)}`);
    return undefined;
  },
};

/** Loads the run from its stored texts, and drives it until it is released or its worker dies. */
export function drive(world: World): void {
  try {
    const options = {
      program: world.agent,
      explicit: true,
      wake: false,
      recoveries: 0,
      secret: SECRET,
      marked: world.mark !== null,
      hasBase: false,
    };
    const session = new Session(world.load(), options, world.now);
    session.inbox.push(...world.inbox.slice(world.inboxRead));
    serve({ world, session, taken: world.inbox.length });
    // The stop is read back from storage, so that nothing counts which only the session knew.
    const run = world.load();
    const { status, reason } = idleStatusOf(run, world.now);
    world.stops.push(reason ? `${status} ${reason.code}` : status);
    world.transcript.stop(status, reason, pendingOf(run, null));
  } catch (thrown) {
    if (!(thrown instanceof Crash || thrown instanceof JournalError)) throw thrown;
    const reason = thrown instanceof JournalError ? thrown : undefined;
    world.stops.push(reason ? `unreadable ${reason.code}` : "crashed");
    world.transcript.stop(reason ? "unreadable" : "crashed", reason, []);
  }
  world.transcript.say(`ledger: ${world.ledger.length} paid`);
}

function serve(drive: Drive): void {
  const steps = machine(drive.session);
  let result: unknown;
  for (let count = 0; count < MOST_ACTIONS; count++) {
    drive.session.now = drive.world.now;
    const step = steps.next(result);
    if (step.done) return;
    const perform = ACTIONS[step.value.do];
    if (!perform) throw new Error(`Add the action "${step.value.do}" to ACTIONS.`);
    result = perform(drive, step.value as never);
  }
  throw new Error(`The machine has not stopped after ${MOST_ACTIONS} actions.`);
}

function keyOf({ attempt }: Call): string {
  return (attempt.intent as Intent).idempotencyKey;
}
