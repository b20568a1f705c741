import { expect, test } from "vitest";
import { boundedAttempts } from "./checker/attempts.ts";
import { Books, type FactOf } from "./checker/books.ts";
import { jobsOnce } from "./checker/jobs.ts";
import { stableKeys } from "./checker/keys.ts";
import { fewFatalLoads } from "./checker/loads.ts";
import { informedPolicies } from "./checker/policies.ts";
import { fairShares } from "./checker/tenants.ts";
import { punctualTimers } from "./checker/timers.ts";
import { writesOnce } from "./checker/writes.ts";
import { EXPIRY_MS } from "./releases.ts";
import { START } from "./world.ts";

const origin = { run: "r", by: { name: "w" }, time: 0 };
const UNREAD = { code: "JOURNAL_DAMAGED", message: "It may have a write in doubt" };

/** Checks a run whose payment happened and was never recorded. */
function check(status: string, reason: object | undefined, before: readonly ("damage" | "cancel")[]) {
  const books = new Books();
  const rule = writesOnce(books);
  const tell = (fact: object) => {
    books.take({ ...origin, ...fact } as never);
    rule.fact?.({ ...origin, ...fact } as never);
  };
  tell({ kind: "commit", commit: { entries: [{ kind: "started", id: "r" }] } });
  const book = books.of("r");
  const intent = { kind: "intent", call: 0, grant: "g", idempotencyKey: "k", deadline: 1 };
  const call = { turn: 1, tool: "pay", op: "a", intents: [intent], givenUpBy: new Set() };
  Object.assign(book, { calls: [call], turn: [call] });
  rule.entry?.(intent as never, book, origin as FactOf<"commit">);
  tell({ kind: "dispatch", n: 1, grant: "g" });
  tell({ kind: "effect", n: 1, op: "a", deed: "a", key: "k" });
  if (before.includes("damage")) tell({ kind: "damage" });
  if (before.includes("cancel")) tell({ kind: "post", item: '{"kind":"cancel"}' });
  return () => tell({ kind: "final", view: { readable: false, status, reason } });
}

test("a run that was cancelled unread may leave a write unrecorded", () => {
  expect(check("cancelled", UNREAD, ["damage", "cancel"])).not.toThrow();
});

test.each([
  ["is only blocked", "blocked", UNREAD, ["damage", "cancel"]],
  ["nobody cancelled", "cancelled", UNREAD, ["damage"]],
  ["was never damaged", "cancelled", UNREAD, ["cancel"]],
  ["does not tell of the doubt", "cancelled", { ...UNREAD, message: "" }, ["damage", "cancel"]],
  ["is shown as never started", "cancelled", undefined, ["cancel"]],
] as const)("an unreadable run that %s may not", (_, status, reason, before) => {
  expect(check(status, reason, before)).toThrow("without recording it");
});

/** Checks a run that rests with a request that expires, and no timer. */
function rest(since: readonly ("held" | "proposed again")[]) {
  const books = new Books();
  const rule = punctualTimers(books);
  books.take({ ...origin, kind: "commit", commit: { entries: [{ kind: "started", id: "r" }] } } as never);
  const book = books.of("r");
  const enter = (entry: object) => {
    rule.entry?.(entry as never, book, origin as FactOf<"commit">);
    books.enter(entry as never, book, origin.by as never);
  };
  const proposal = { kind: "proposal", calls: [{ tool: "email", input: { op: "a" } }] };
  enter(proposal);
  enter({ kind: "asked", call: 0, pending: "p", reason: "over 400", now: 0, expiresAt: EXPIRY_MS });
  for (const step of since) enter(step === "held" ? { kind: "held", call: 0 } : proposal);
  const view = { status: "waiting", pending: [{ id: "p", runId: "r", expiresAt: EXPIRY_MS, held: true }] };
  return () => rule.fact?.({ ...origin, kind: "rest", due: false, view } as never);
}

test("a request needs no timer only while its call is held and has not been proposed again", () => {
  expect(rest(["held"])).not.toThrow();
  expect(rest([])).toThrow("nothing will wake it");
  expect(rest(["held", "proposed again"])).toThrow("nothing will wake it");
});

/** Checks a run that was cancelled unread, whose job was done and never recorded. */
function endJob(before: readonly object[]) {
  const books = new Books();
  const rule = jobsOnce(books);
  books.take({ ...origin, kind: "commit", commit: { entries: [{ kind: "started", id: "r" }] } } as never);
  const job = { op: "a", n: 1, tool: "wire", key: "k" };
  const ending = { kind: "released", status: "cancelled", code: "RECOVERY_LOOP" };
  for (const fact of [{ kind: "submitted", ...job }, ...before, ending, { kind: "job done", ...job }])
    rule.fact?.({ ...origin, ...fact } as never);
  return () => rule.fact?.({ ...origin, kind: "jobs over" });
}

test("a job may go unrecorded only if its run was cancelled, and lost seven workers in a row", () => {
  const claims = (count: number) => Array(count).fill({ kind: "claim" });
  const [cancel, rests] = [
    { kind: "post", item: '{"kind":"cancel"}' },
    { kind: "released", status: "uncertain" },
  ];
  expect(endJob([cancel, ...claims(8)])).not.toThrow();
  for (const before of [claims(8), [cancel, ...claims(7)], [cancel, ...claims(5), rests, ...claims(5)]])
    expect(endJob(before)).toThrow("without recording it");
});

/** Checks a second run that ships an order under a new key, when no journal has an outcome under the first. */
function shipAgain(before: readonly ("effect" | "end")[]) {
  const books = new Books();
  const rule = stableKeys(books);
  const ship = (run: string, idempotencyKey: string) => {
    books.take({ ...origin, kind: "commit", commit: { entries: [{ kind: "started", id: run }] } } as never);
    const [book, input] = [books.of(run), { op: run, order: 1 }];
    books.enter({ kind: "proposal", calls: [{ tool: "ship", input }] } as never, book, origin.by as never);
    rule.entry?.({ kind: "intent", call: 0, tool: "ship", input, idempotencyKey } as never, book, { run } as never);
  };
  ship("r", "k-0");
  if (before.includes("end")) rule.entry?.({ kind: "cancelled" }, books.of("r"), origin as FactOf<"commit">);
  if (before.includes("effect")) rule.fact?.({ ...origin, kind: "effect", key: "k-0" } as never);
  return () => ship("second", "k-1");
}

test("a key is used up outside the journals only by a write that happened, of a run that has ended", () => {
  expect(shipAgain(["end", "effect"])).not.toThrow();
  expect(shipAgain(["end"])).toThrow("never used up");
  expect(shipAgain(["effect"])).toThrow("never used up");
});

/** Checks a run whose model calls kill seven workers, and after `between` one more. */
function deaths(between: readonly object[]) {
  const book = {};
  const rule = boundedAttempts({ of: () => book, ofTask: () => book } as never);
  const fatal = { kind: "fatal call", task: "r" };
  return () => {
    for (const fact of [...Array(7).fill(fatal), ...between, fatal]) rule.fact?.({ ...origin, ...fact } as never);
  };
}

test("deaths are counted anew only once a person resumes a run that was set aside for them", () => {
  const setAside = { kind: "released", status: "blocked", code: "RECOVERY_LOOP" };
  expect(deaths([setAside, { kind: "claim", explicit: true }])).not.toThrow();
  expect(deaths([setAside, { kind: "claim" }])).toThrow("killed 8 workers");
  expect(deaths([{ kind: "claim", explicit: true }])).toThrow("killed 8 workers");
});

test("fatal loads are counted anew only after the release of a worker that has died", () => {
  const loads = (byDead: boolean) => () => {
    const rule = fewFatalLoads();
    const fatal = { kind: "fatal load" };
    for (const fact of [fatal, { kind: "released", status: "waiting", byDead }, ...Array(7).fill(fatal)])
      rule.fact?.({ ...origin, ...fact } as never);
  };
  expect(loads(true)).not.toThrow();
  expect(loads(false)).toThrow("killed 8 workers");
});

const wordOf = (attempt: number) => ({ kind: "late", turn: 1, call: 0, attempt, output: "Paid." });

/** A payment whose attempts all land long after their deadline. */
function latePayment(attempts: number) {
  const late = { ...origin, time: 1e9 };
  const books = new Books();
  const rule = writesOnce(books);
  books.take({ ...late, kind: "commit", commit: { entries: [{ kind: "started", id: "r" }] } } as never);
  const call = { turn: 1, tool: "pay", op: "a", intents: [] as object[], givenUpBy: new Set(["w"]) };
  const book = Object.assign(books.of("r"), { calls: [call], turn: [call] });
  const tell = (fact: object) => rule.fact?.({ ...late, ...fact } as never);
  const enter = (entry: object) => rule.entry?.(Object.assign(entry, { call: 0 }) as never, book, late as never);
  for (let n = 1; n <= attempts; n++) {
    const intent = { kind: "intent", call: 0, grant: `g${n}`, idempotencyKey: "k", deadline: START };
    call.intents.push(intent);
    enter(intent);
    tell({ kind: "dispatch", n, grant: intent.grant });
    tell({ kind: "effect", n, op: "a", deed: `deed ${n}`, key: "k" });
  }
  tell({ kind: "post", item: JSON.stringify(wordOf(1)) });
  const end = (outcome: object) => () => {
    Object.assign(call, outcome);
    tell({ kind: "final", view: { readable: true, status: "completed" } });
  };
  return { tell, enter, end };
}

test("a write may be given up though it happened only if word of that very attempt lay unread", () => {
  function givenUp(unread: object) {
    const { tell, enter, end } = latePayment(1);
    enter({ kind: "absent" });
    tell({ kind: "left unread", commit: { entries: [{ kind: "absent", call: 0 }] }, items: [unread] });
    return end({ late: true, told: "error" });
  }
  expect(givenUp(wordOf(1))).not.toThrow();
  for (const other of [{ kind: "nudge" }, wordOf(2), { ...wordOf(1), output: undefined }])
    expect(givenUp(other)).toThrow("told that it failed");
});

test("word of an earlier attempt may pass as the call's result only if the last attempt had been given up", () => {
  function ended(before: readonly object[]) {
    const { enter, end } = latePayment(2);
    for (const entry of [...before, { kind: "observed", source: "late" }]) enter(entry);
    return end({ happened: true, told: "ok" });
  }
  expect(ended([{ kind: "absent" }])).not.toThrow();
  expect(ended([])).toThrow("landed late");
});

function grantAfter(between: readonly object[], commit = {}, sent = false) {
  const book = { started: { task: { op: "t" } }, turn: [{ op: "a" }] };
  const rule = informedPolicies({ of: () => book, settingOf: () => ({}) } as never);
  for (const fact of [{ kind: "claim" }, { kind: "ruling", task: "t", op: "a", setting: {} }, ...between])
    rule.fact?.({ ...origin, ...fact } as never);
  return () => {
    rule.entry?.({ kind: "intent", call: 0, grant: "g" } as never, book as never, { ...origin, ...commit } as never);
    if (sent) rule.fact?.({ ...origin, kind: "dispatch", grant: "g" } as never);
  };
}

test("newer facts leave a ruling fresh only if they were loaded for an edit that has not been posted", () => {
  const trial = { kind: "facts", ops: ["a/1"] };
  expect(grantAfter([trial])).not.toThrow();
  expect(grantAfter([{ kind: "facts", ops: ["a"] }])).toThrow("never saw it");
  expect(grantAfter([{ kind: "post", item: '{"input":{"op":"a/1"},"kind":"edit"}' }, trial])).toThrow("never saw it");
});

test("a third run may pass a waiting tenant only if it has been cancelled", () => {
  function passedBy(item: string) {
    const rule = fairShares();
    const runs = [1, 2, 3].map((n) => `bolt\u001f${n}`);
    const facts = [
      ...["r", ...runs].map((run) => ({ kind: "commit", run, commit: { entries: [{ kind: "started" }] } })),
      { kind: "post", run: runs[0], item },
      ...runs.map((run) => ({ kind: "claim", run, due: "support" })),
    ];
    for (const fact of facts) rule.fact?.({ ...origin, ...fact } as never);
    return () => rule.fact?.({ ...origin, kind: "note" } as never);
  }
  expect(passedBy('{"by":null,"kind":"cancel"}')).not.toThrow();
  expect(passedBy('{"kind":"message","message":"cancel"}')).toThrow("waited while 3 runs");
});

test("newer facts leave a ruling fresh for a commit only if that was held up before they were loaded", () => {
  const facts = { kind: "facts", ops: ["a"], time: 5 };
  expect(grantAfter([facts], { heldUpAt: 4 })).not.toThrow();
  expect(grantAfter([facts], { heldUpAt: 5 })).toThrow("never saw it");
});

test("a held-up grant is sent only if no newer facts were loaded before it landed", () => {
  expect(grantAfter([], { heldUpAt: 4 }, true)).not.toThrow();
  expect(grantAfter([{ kind: "facts", ops: ["a"], time: 5 }], { heldUpAt: 4 }, true)).toThrow("newer facts");
});

/** Checks a third shipment of an order. Its request named the second run, whose journal does not hold its write. */
function shipThird(second: readonly ("end" | "effect" | "ask")[]) {
  const books = new Books();
  const rule = writesOnce(books);
  const clock = { ...origin, by: { name: "w", release: { pay: "1" } }, time: 1e9 };
  const enter = (run: string, entry: object) =>
    rule.entry?.({ call: 0, ...entry } as never, books.of(run), { ...clock, run, time: clock.time++ } as never);
  const land = (run: string, n: number) =>
    rule.fact?.({ ...clock, kind: "effect", run, n, tool: "ship", deed: "order 1", time: clock.time++ } as never);
  for (const [n, run] of ["first", "second", "third"].entries()) {
    books.take({ ...clock, kind: "commit", commit: { entries: [{ kind: "started", id: run }] } } as never);
    const intent = { kind: "intent", grant: run, idempotencyKey: run, deadline: START, approval: run };
    const call = { tool: "ship", intents: [intent], givenUpBy: new Set(run === "second" ? ["another"] : []) };
    Object.assign(books.of(run), { calls: [call], turn: [call] });
    enter(run, intent);
    rule.fact?.({ ...clock, kind: "dispatch", n, grant: run } as never);
  }
  books.approved.set("third", { concerns: [{ kind: "repeat", runId: "second" }] } as never);
  land("first", 0);
  for (const step of second) {
    if (step === "end") enter("second", { kind: "cancelled" });
    if (step === "effect") land("second", 1);
    if (step === "ask") enter("third", { kind: "asked", pending: "third" });
  }
  return () => land("third", 2);
}

test("a request may name a write that no journal holds only if that had landed, after its run had ended", () => {
  expect(shipThird(["end", "effect", "ask"])).not.toThrow();
  expect(shipThird(["effect", "end", "ask"])).toThrow("done again unasked");
  expect(shipThird(["end", "ask", "effect"])).toThrow("done again unasked");
});
