// Exporting runs and importing them, with their digests intact. A live run is imported only if release 0.1.0 sealed it.

import { idleStatusOf } from "../../core/state/idle-status.ts";
import { liveChildren } from "../../core/state/run.ts";
import { damaged } from "../../journal/commit.ts";
import { sharedTextOf } from "../../journal/packing.ts";
import type { PastWrite } from "../../stores/store.ts";
import { KeelsonError } from "../../util/errors.ts";
import { Validator } from "../../util/validator.ts";
import { forbidden, gone, MOVED } from "../errors.ts";
import { type ExportedRun, endLine, readExport, sharedLine } from "../io/export-file.ts";
import { JournalReader } from "../io/journal-reader.ts";
import { load, NO_COMMITS, withDescendants } from "../io/load-row.ts";
import { checkedItems } from "../io/load-run.ts";
import { newRunOf } from "../io/new-journal.ts";
import { pastWritesOf, topOf } from "../io/past-writes.ts";
import type { StoreClient } from "../io/store-client.ts";
import { gather, mostWholeBytes, tooLargeToHold } from "../io/whole-value.ts";
import { keysAfterEnd, writesAfterEnd } from "../io/write-after-end.ts";
import { getRun, type Run } from "../queries/run-view.ts";

/** The run, then its descendants. */
export async function exportRun(store: StoreClient, id: string, options: object): Promise<string> {
  const validator = new Validator("INVALID_ARGUMENT", "export");
  const { move = false } = validator.object(options, ["move"]);
  if (move !== false)
    validator.at("move").refuse("has been replaced by moveTo, which moves a whole store with its record of writes");
  const instead = "Use exportStream() or keelson export, which take a run of any size.";
  return (await gather(store, id, exportLines(store, id), (line) => line.length, instead)).join("");
}

/** Each line is checked before it is given, and ends in a line break. */
export async function* exportLines(store: StoreClient, id: string): AsyncGenerator<string, void> {
  const members: string[] = [];
  for await (const row of withDescendants(store, (await load(store, id, NO_COMMITS)).row)) members.push(row.id);
  for (const [at, member] of members.entries()) {
    const reader = await JournalReader.open(store, member);
    const given = new Set<string>();
    for await (const page of reader.pages()) {
      for (const { commit, text } of page) {
        for (const entry of commit.format > 1 ? commit.entries : []) {
          const shared = "revision" in entry && entry.revision && sharedTextOf(entry.revision);
          if (shared && given.size < given.add(shared.digest).size) yield `${sharedLine(shared)}\n`;
        }
        yield `${text}\n`;
      }
    }
    const { row } = reader.stored;
    checkedItems(reader.stored, reader.chain.run);
    // A run that moved with its store is live there, so no third may take it. The move may have begun during this export.
    const moved = row.sealed && !(await store.state()).movedTo;
    const afterEnd = await keysAfterEnd(store, reader.chain.run);
    yield `${endLine(row.head, { moved, part: at + 1, parts: members.length, afterEnd })}\n`;
  }
}

/** A store takes a new run in one transaction, so an import is held whole. */
export function tooLargeToImport(subject: string): KeelsonError {
  return tooLargeToHold(
    subject,
    "Nothing was imported. Import fewer runs at a time, raise --max-old-space-size, or move the whole store with keelson move.",
  );
}

/** Nothing is stored unless all of the text is whole and may be imported. Importing it again finishes a cut-short call. */
export async function importRuns(store: StoreClient, text: string): Promise<Run[]> {
  if (text.length > mostWholeBytes()) throw tooLargeToImport("The export");
  const tenants = Map.groupBy(readExport(text), ({ run }) => run.started.tenant ?? null);
  const imports: (() => Promise<Run[]>)[] = [];
  for (const [tenant, runs] of tenants) {
    if (store.tenant !== null && tenant !== store.tenant) throw forbidden("Importing a run that is not this tenant's");
    imports.push(await prepareImport(store.of(tenant), runs));
  }
  const imported: Run[][] = [];
  for (const finish of imports) imported.push(await finish());
  return imported.flat();
}

/** Checks one tenant's runs, and gives the function that stores them. */
async function prepareImport(store: StoreClient, runs: readonly ExportedRun[]): Promise<() => Promise<Run[]>> {
  const exported = new Map<string, ExportedRun>();
  for (const each of runs) {
    expectImportable(each);
    const { id, head } = each.run;
    if ((exported.get(id)?.run.head ?? head).digest !== head.digest)
      throw new KeelsonError("RUN_CONFLICT", `The export holds two histories of run ${id}. Keep only the later one.`);
    exported.set(id, each);
  }
  const absent: ExportedRun[] = [];
  for (const each of exported.values()) {
    if (await isStored(store, each)) continue;
    expectChildren(each, exported);
    await expectTop(store, each, exported);
    absent.push(each);
  }
  return () => addAll(store, exported, absent);
}

async function addAll(
  store: StoreClient,
  exported: ReadonlyMap<string, ExportedRun>,
  absent: readonly ExportedRun[],
): Promise<Run[]> {
  await store.state();
  const secret = await store.ready();
  const parentOf = async (id: string): Promise<string | null> => exported.get(id)?.run.started.parent?.id ?? null;
  const familyOfExported = async ({ run }: ExportedRun): Promise<string> => {
    const top = await topOf(run.id, parentOf);
    return exported.get(top)?.run.started.fork?.family ?? top;
  };
  const addWithWrites = async (each: ExportedRun): Promise<void> =>
    add(store, each, [
      ...pastWritesOf(secret, each.run, await familyOfExported(each)),
      ...writesAfterEnd(secret, each.run, each.afterEnd),
    ]);

  // Children go first: a parent that found its child missing would start it afresh.
  const levels = Map.groupBy(absent, ({ run }) => run.started.parent?.depth ?? 0);
  for (const [, level] of [...levels].sort(([a], [b]) => b - a)) await Promise.all(level.map(addWithWrites));

  const runs: Run[] = [];
  for (const id of exported.keys()) runs.push(await getRun(store, id));
  return runs;
}

function expectImportable({ run, moved }: ExportedRun): void {
  const { id, tenant, agent, parent } = run.started;
  const validator = new Validator("JOURNAL_DAMAGED", "The export");
  validator.at("id").name(id);
  if (tenant !== undefined) validator.at("tenant").name(tenant);
  validator.at("agent").name(agent);
  if (parent) validator.at("parent").name(parent.id);
  if (run.ending || moved) return;
  throw new KeelsonError(
    "RUN_NOT_MOVED",
    `Run ${id} is still live in the store that it came from, and two copies would each act. Move that store with moveTo or keelson move.`,
  );
}

function expectChildren({ run }: ExportedRun, exported: ReadonlyMap<string, ExportedRun>): void {
  const missing = run.ending ? undefined : liveChildren(run).find((child) => !exported.has(child));
  if (missing === undefined) return;
  throw new KeelsonError(
    "RUN_NOT_MOVED",
    `Run ${run.id} waits for its child run ${missing}, which the export lacks. Export ${run.id} again, and import all of the text.`,
  );
}

/** A walk through a family ends only if no run is its own ancestor. */
async function expectTop(
  store: StoreClient,
  { run }: ExportedRun,
  exported: ReadonlyMap<string, ExportedRun>,
): Promise<void> {
  const seen = new Set([run.id]);
  for (let id = run.started.parent?.id; id !== undefined; ) {
    if (seen.has(id)) throw damaged("The export", `it makes run ${id} its own ancestor`);
    seen.add(id);
    const other = exported.get(id)?.run ?? (await store.load(id, NO_COMMITS));
    if (typeof other === "string") return;
    id = "row" in other ? (other.row.parent ?? undefined) : other.started.parent?.id;
  }
}

/** Whether the store has this history already, perhaps with more after it. Throws if the id is taken otherwise. */
async function isStored(store: StoreClient, { run, commits }: ExportedRun): Promise<boolean> {
  const stored = await store.load(run.id, run.head.seq - 1, { bytes: 1 });
  if (stored === "missing") return false;
  if (stored === "deleted") throw gone(run.id, stored);
  if (stored.row.sealed)
    throw new KeelsonError(MOVED.code, `Run ${run.id} has moved out of this store. Import it into another.`);
  if (stored.commits[0] === commits.at(-1)) return true;
  throw new KeelsonError(
    "RUN_CONFLICT",
    `This store has another history under the id ${run.id}. Import it into another store.`,
  );
}

async function add(store: StoreClient, exported: ExportedRun, pastWrites: readonly PastWrite[]): Promise<void> {
  const { run } = exported;
  // A child that has not begun is its parent's to wake, since the parent may have been cancelled.
  const due = !run.ending && !(run.started.parent && run.head.seq === 1);
  const start = { status: idleStatusOf(run, store.time.earliest()).status, due };
  // Another store may have taken the same export, and gone on from it.
  const mark = { at: store.time.earliest(), quiet: true };
  const added = await store.create({ ...newRunOf(exported), start, mark, pastWrites });
  if (!added.created) await isStored(store, exported);
}
