// The language of a story. Each line is one command.
import { budgetFor } from "../../../src/core/state/budget.ts";
import { identityOf } from "../../../src/core/state/identity.ts";
import { pendingOf } from "../../../src/core/state/pending.ts";
import type { WriteChange } from "../../../src/core/state/write-record.ts";
import { sha256 } from "../../../src/journal/canonical.ts";
import { encodeCommit, NO_HEAD } from "../../../src/journal/commit.ts";
import type { EntryOf, ProposedCall } from "../../../src/journal/entry.ts";
import { agentWith } from "./agent.ts";
import { Crash, drive, RECEIPT, SECRET } from "./driver.ts";
import { World } from "./world.ts";

/** A pattern for the whole line, and what to do with its groups. */
type Command = readonly [RegExp, (world: World, ...groups: string[]) => unknown];

const COMMANDS: readonly Command[] = [
  [/^start$/, start],
  [/^resume$/, drive],
  [/^deploy (.+)$/, deploy],
  [/^model proposes (.+)$/, (world, calls) => world.replies.push(calls.split(", ").map(proposedCall))],
  [/^(\d+) minutes pass$/, (world, minutes) => (world.now += Number(minutes) * 60_000)],

  // An event is "model call", "payment", or the kind of an entry that has just been stored.
  [/^crash after (.+)$/, (world, event) => world.triggers.set(event, crash)],
  [/^after (.+?): (.+)$/, (world, event, line) => world.triggers.set(event, () => interject(world, line))],

  [/^approve$/, (world) => answer(world, { kind: "answered", approved: true })],
  [/^reject$/, (world) => answer(world, { kind: "answered", approved: false })],
  [
    /^(\w+) of (\w+) (approves|rejects)$/,
    (world, by, role, verb) => answer(world, { kind: "answered", approved: verb === "approves", by, roles: [role] }),
  ],
  [
    /^(\w+) of (\w+) edits it to (.+)$/,
    (world, by, role, call) => answer(world, { kind: "edit", input: proposedCall(call).input, by, roles: [role] }),
  ],
  [/^resolve as happened$/, (world) => answer(world, { kind: "resolution", happened: true, ...RECEIPT })],
  [/^resolve as not happened$/, (world) => answer(world, { kind: "resolution", happened: false, ...NO_RESULT })],
  [/^send "(.+)"$/, (world, message) => world.inbox.push({ kind: "message", message })],
  [/^cancel$/, (world) => world.inbox.push({ kind: "cancel", by: PERSON })],
  [/^interrupt$/, (world) => world.inbox.push({ kind: "interrupt", by: PERSON })],
  [/^extend (\w+) to (\d+)$/, extend],

  [/^the bank will defer for an hour$/, (world) => world.bankSays.push({ kind: "deferred", timeoutMs: HOUR_MS })],
  [
    /^the bank will be busy for an hour$/,
    (world) => world.bankSays.push({ kind: "retryLater", afterMs: HOUR_MS, cause: "Busy." }),
  ],
  [/^a webhook says (paid|failed)$/, webhook],

  [/^another run (begins|ends) refunding (\w+)$/, anotherRun],
  [/^the order is now (.+)$/, (world, order) => (world.order = order)],
  [/^restore a backup of commit (\d+)$/, restore],

  [/^in commit (\d+), change (\S+) to (\S+)$/, changeCommit],
  [/^lose commit (\d+)$/, (world, n) => (world.damage = (texts) => texts.toSpliced(Number(n) - 1, 1))],
  [/^double commit (\d+)$/, doubleCommit],
];

const HOUR_MS = 3_600_000;
const PERSON = "Ann";
const NO_RESULT = { output: null, bytes: 0 };

export function play(script: string): World {
  const world = new World();
  for (const line of script.trim().split(/\s*\n\s*/)) {
    world.transcript.command(line);
    obey(world, line);
  }
  const [missed] = world.triggers.keys();
  if (missed) throw new Error(`The story waits for "${missed}", which never happened.`);
  return world;
}

function obey(world: World, line: string): void {
  const command = COMMANDS.find(([pattern]) => pattern.test(line));
  if (!command) throw new Error(`No command matches "${line}".`);
  const [pattern, run] = command;
  run(world, ...(line.match(pattern)?.slice(1) ?? []));
}

function interject(world: World, line: string): void {
  world.transcript.say(`> ${line}`);
  obey(world, line);
}

function crash(): never {
  throw new Crash();
}

function start(world: World): void {
  const { name, budget, limits, revision, instructions } = world.agent;
  const started: EntryOf<"started"> = {
    kind: "started",
    id: "run",
    agent: name,
    task: "Help the customer.",
    labels: {},
    budget: budgetFor(budget, {}),
    callerBudget: {},
    limits,
    revision,
    instructions,
    now: world.now,
  };
  world.append(encodeCommit(NO_HEAD, { at: world.now, entries: [started], usage: {} }), [started]);
  drive(world);
}

function deploy(world: World, changes: string): void {
  for (const [name, value] of changes.split(" ").map((change) => change.split("="))) {
    if (!(name in world.settings)) throw new Error(`The agent has no setting "${name}".`);
    world.settings = { ...world.settings, [name]: value };
  }
  world.agent = agentWith(world.settings);
  world.revisions.add(world.agent.revision.digest);
}

/** From words such as "refund A $40". */
function proposedCall(words: string): ProposedCall {
  const [tool, order, dollars] = words.split(" ");
  return { tool, input: { order, ...(dollars && { dollars: Number(dollars.slice(1)) }) } };
}

/** Answers the first request that the stored run shows. */
function answer(world: World, item: object): void {
  const [pending] = pendingOf(world.load(), null);
  if (!pending) throw new Error("The run has no request to answer.");
  world.inbox.push({ by: PERSON, ...item, pending: pending.id, madeAt: world.now } as never);
}

/** It is about the latest request that reached the bank. */
function webhook(world: World, word: string): void {
  const key = world.received.at(-1) as string;
  if (word === "paid") world.ledger.push({ key, input: world.entries("intent").at(-1)?.input ?? null });
  const result = word === "paid" ? RECEIPT : { error: "No funds.", bytes: 9 };
  world.inbox.push({ kind: "completion", idempotencyKey: key, ...result, by: null, madeAt: world.now });
}

function extend(world: World, name: string, total: string): void {
  world.inbox.push({ kind: "extended", budget: { [name]: Number(total) }, limits: {}, by: PERSON });
}

function anotherRun(world: World, act: string, order: string): void {
  const place = {
    identity: identityOf(SECRET, { tenant: null, within: null }, { tool: "refund", key: order }),
    call: "1-0",
    erasedWith: null,
  };
  const { count } = world.records.of(place.identity);
  const change = act === "begins" ? { kind: "claim", count } : { kind: "written", family: "other" };
  world.records.change([{ ...place, ...change } as WriteChange], "other", world.now);
}

/** The backup must be from before the first write, since all records are lost. */
function restore(world: World, seq: string): void {
  world.commits.length = Number(seq);
  world.head = { seq: Number(seq), digest: sha256(world.commits.at(-1)?.text ?? "") };
  world.records.all.clear();
  world.mark = { at: world.now, quiet: false };
}

function changeCommit(world: World, n: string, from: string, to: string): void {
  world.damage = (texts) => texts.map((text, at) => (at + 1 === Number(n) ? text.replaceAll(from, to) : text));
}

function doubleCommit(world: World, n: string): void {
  world.damage = (texts) => texts.flatMap((text, at) => (at + 1 === Number(n) ? [text, text] : [text]));
}
