// Reading a store out, and into another. The PostgreSQL store states the same rules in SQL.
import { type Contents, type ContentsPage, PAGE, type Place, type WholeRun } from "../contents.ts";
import { SEALED_BY_MOVE } from "../release.ts";
import { withHistory } from "./fleet.ts";
import type { RunRecord } from "./rules.ts";
import type { Tables } from "./tables.ts";

export function contentsAt(tables: Tables, { part, after }: Place): ContentsPage {
  switch (part) {
    case "agents": {
      const agents = (after === null ? tables.agents() : []).map((agent) => {
        const { revisions, since } = tables.fleet(agent);
        return { agent, revisions, since };
      });
      return { contents: { agents }, last: agents.at(-1)?.agent ?? null };
    }
    case "records": {
      const records = tables.recordsAfter(after ?? "", PAGE.rows);
      return { contents: { records }, last: records.at(-1)?.identity ?? null };
    }
    case "writes": {
      const found = tables.writesAfter(Number(after), PAGE.rows);
      return { contents: { writes: found.map(({ row }) => row) }, last: found.at(-1)?.key.toString() ?? null };
    }
    case "runs":
      return runsAfter(tables, Number(after));
  }
}

function runsAfter(tables: Tables, after: number): ContentsPage {
  const runs: (WholeRun | string)[] = [];
  let last: string | null = null;
  let size = 0;
  for (const { key, id } of tables.idsAfter(after, PAGE.rows)) {
    const run = tables.find(id);
    const whole = typeof run === "string" ? id : wholeRun(tables, run);
    runs.push(whole);
    last = String(key);
    if (typeof whole !== "string") for (const text of whole.commits) size += text.length;
    if (size > PAGE.size) break;
  }
  return { contents: { runs }, last };
}

function wholeRun(tables: Tables, run: RunRecord): WholeRun {
  const { inboxPosted, inboxRead } = run;
  const row = { ...run.row, sealed: run.row.sealed && run.released !== SEALED_BY_MOVE };
  return {
    row,
    commits: Array.from(tables.commits(run, 0), ({ text }) => text),
    items: tables.allItems(run),
    inboxPosted,
    inboxRead,
  };
}

/** Gives the ids of the runs that were left out. */
export function addContents(tables: Tables, { agents = [], records = [], writes = [], runs = [] }: Contents): string[] {
  for (const history of agents) tables.setFleet(history.agent, withHistory(tables.fleet(history.agent), history));
  for (const record of records) tables.setRecord(record);
  for (const write of writes) tables.addWrite(write);
  const taken: string[] = [];
  for (const whole of runs) {
    if (typeof whole === "string") {
      if (tables.find(whole) === "missing") tables.insertErased(whole);
    } else if (tables.find(whole.row.id) === "missing") addRun(tables, whole);
    else taken.push(whole.row.id);
  }
  return taken;
}

function addRun(tables: Tables, { row, commits, items, inboxPosted, inboxRead }: WholeRun): void {
  const run = tables.insert({ row, inboxPosted, inboxRead, onCode: null, released: null, undelivered: false });
  for (const [index, text] of commits.entries()) tables.addCommit(run, index + 1, text);
  for (const item of items) tables.addItem(run, item);
}
