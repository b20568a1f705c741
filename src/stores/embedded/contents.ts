// Reading a store out, and into another. The PostgreSQL store states the same rules in SQL.
import {
  type Contents,
  type ContentsPage,
  type MoreCommits,
  type MovedRun,
  PAGE,
  type Place,
  takePage,
} from "../contents.ts";
import { SEALED_BY_MOVE } from "../rows.ts";
import { addCounter, addPermit } from "./counters.ts";
import { withHistory } from "./fleet.ts";
import { type RunRecord, sameHead } from "./rules.ts";
import { schedulesAfter } from "./schedules.ts";
import type { Tables } from "./tables.ts";

export function contentsAt(tables: Tables, { part, after }: Place): ContentsPage {
  switch (part) {
    case "agents": {
      const agents = (after === null ? tables.agents() : []).flatMap((agent) => {
        const { revisions, since } = tables.fleet(agent);
        return revisions.length > 0 ? { agent, revisions, since } : [];
      });
      return { contents: { agents }, last: agents.at(-1)?.agent ?? null };
    }
    case "shared": {
      const shared = takePage(tables.sharedAfter(after ?? "", PAGE.rows), PAGE.size);
      return { contents: { shared }, last: shared.at(-1)?.digest ?? null };
    }
    case "records": {
      const records = tables.recordsAfter(after ?? "", PAGE.rows);
      return { contents: { records }, last: records.at(-1)?.identity ?? null };
    }
    case "writes": {
      const found = tables.writesAfter(Number(after), PAGE.rows);
      return { contents: { writes: found.map(({ row }) => row) }, last: found.at(-1)?.key.toString() ?? null };
    }
    case "counters": {
      const counters = tables.countersAfter(after ?? "", PAGE.rows).map(({ permits: _, max: _max, ...kept }) => kept);
      return { contents: { counters }, last: counters.at(-1)?.name ?? null };
    }
    case "permits": {
      const [counter = "", permit = ""]: string[] = JSON.parse(after ?? "[]");
      const permits = tables.permitsAfter(counter, permit, PAGE.rows);
      const last = permits.at(-1);
      return { contents: { permits }, last: last ? JSON.stringify([last.counter, last.permit]) : null };
    }
    case "usage": {
      const { rows, last } = tables.usageAfter(after, PAGE.rows);
      return { contents: { usage: rows }, last };
    }
    case "schedules": {
      const schedules = schedulesAfter(tables, after);
      return { contents: { schedules }, last: schedules.at(-1)?.id ?? null };
    }
    case "runs":
      return runsAfter(tables, after ?? "0");
  }
}

/** A place is a run's key. While that run has commits left, a colon and the last `seq` that was given follow. */
function runsAfter(tables: Tables, place: string): ContentsPage {
  const [afterKey = 0, afterSeq = 0] = place.split(":").map(Number);
  const runs: (MovedRun | MoreCommits | string)[] = [];
  let last: string | null = null;
  let size = 0;
  for (const { key, id } of tables.idsAfter(afterSeq > 0 ? afterKey - 1 : afterKey, PAGE.rows)) {
    const run = tables.find(id);
    last = String(key);
    if (typeof run === "string") {
      runs.push(id);
      continue;
    }
    const after = key === afterKey ? afterSeq : 0;
    const page = takePage(tables.commits(run, after), PAGE.size);
    const commits = page.map(({ text }) => text);
    const { head } = run.row;
    runs.push(after > 0 ? { id, head, after, commits } : movedRun(tables, run, commits));
    const reached = page.at(-1)?.seq ?? head.seq;
    if (reached < head.seq) return { contents: { runs }, last: `${key}:${reached}` };
    for (const text of commits) size += text.length;
    if (size >= PAGE.size) break;
  }
  return { contents: { runs }, last };
}

function movedRun(tables: Tables, run: RunRecord, commits: readonly string[]): MovedRun {
  const { inboxPosted, inboxRead, priority, urgent, waitingSince } = run;
  const row = { ...run.row, sealed: run.row.sealed && run.released !== SEALED_BY_MOVE };
  return { row, commits, items: tables.allItems(run), inboxPosted, inboxRead, priority, urgent, waitingSince };
}

/** Gives the ids of the runs that were left out. */
export function addContents(tables: Tables, contents: Contents): string[] {
  const { agents = [], shared = [], records = [], writes = [], runs = [] } = contents;
  for (const history of agents) tables.setFleet(history.agent, withHistory(tables.fleet(history.agent), history));
  // These are unchecked copies, so they replace nothing.
  for (const text of shared) if (tables.sharedText(text.digest) === undefined) tables.putShared(text);
  for (const record of records) tables.setRecord(record);
  for (const write of writes) tables.addWrite(write);
  for (const counter of contents.counters ?? []) addCounter(tables, counter);
  for (const permit of contents.permits ?? []) addPermit(tables, permit);
  for (const row of contents.usage ?? []) tables.addUsage(row);
  for (const row of contents.schedules ?? []) if (!tables.schedule(row.id)) tables.setSchedule(row);
  const taken: string[] = [];
  for (const run of runs) {
    if (typeof run === "string") {
      if (tables.find(run) === "missing") tables.insertErased(run);
    } else if ("after" in run) addCommits(tables, run);
    else if (tables.find(run.row.id) === "missing") addRun(tables, run);
    else taken.push(run.row.id);
  }
  return taken;
}

function addCommits(tables: Tables, { id, head, after, commits }: MoreCommits): void {
  const run = tables.find(id);
  if (typeof run === "string" || !sameHead(run.row.head, head)) return;
  for (const [index, text] of commits.entries()) tables.addCommit(run, after + index + 1, text);
}

function addRun(tables: Tables, moved: MovedRun): void {
  const { row, commits, items, inboxPosted, inboxRead, priority = 0, urgent = false, waitingSince = null } = moved;
  const place = { priority, urgent, linedAt: null };
  const run = tables.insert({
    row,
    inboxPosted,
    inboxRead,
    ...place,
    onCode: null,
    released: null,
    undelivered: null,
    waitingSince,
  });
  for (const [index, text] of commits.entries()) tables.addCommit(run, index + 1, text);
  for (const item of items) tables.addItem(run, item);
}
