import { foldCase } from "../../stores/listing.ts";
import { Validator } from "../../util/validator.ts";
import { findRow } from "../io/load-row.ts";
import type { Row } from "../io/row.ts";
import { isPlaceholder } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { type RunSummary, summaryOf } from "./run-view.ts";
import { writes } from "./writes.ts";

/** `more` is set if other runs match too. */
export type Found = { readonly runs: RunSummary[]; readonly more: boolean };

const MOST = 50;

/** The run with this very id, then those that wrote under this key, then the newest with it in their id or labels. */
export async function search(store: StoreClient, given: string): Promise<Found> {
  const text = given.trim();
  if (text === "") return { runs: [], more: false };
  new Validator("INVALID_ARGUMENT", "The search").expect(
    text.length <= 1_024 && text.isWellFormed() && !/\p{Cc}/u.test(text),
    "be one line of at most 1,024 characters",
  );
  const [, name, value = ""] = /^([^=]+)=(.*)$/.exec(text) ?? [];
  const lists = await Promise.all([
    findRow(store, text).then((row) => (row ? [row] : [])),
    writersOf(store, text),
    name === undefined ? [] : store.list({ labels: { [name]: value }, limit: MOST + 1 }).then(({ rows }) => rows),
    ...spellingsOf(text).map(async (containing) => (await store.list({ containing, limit: MOST + 1 })).rows),
  ]);
  const rows = lists.flat().filter((row) => !isPlaceholder(row));
  const distinct = [...new Map(rows.map((row) => [JSON.stringify([row.tenant, row.id]), row])).values()];
  const runs = distinct.slice(0, MOST).map(summaryOf);
  return { runs, more: distinct.length > MOST };
}

/** Stores fold only A to Z, so other letters are tried in the usual cases. */
function spellingsOf(text: string): string[] {
  const lower = text.toLowerCase();
  const capitalised = lower.replace(/(?<!\p{L})\p{L}/gu, (letter) => letter.toUpperCase());
  return [...new Set([text, lower, text.toUpperCase(), capitalised].map(foldCase))];
}

/** A key is kept only as a digest, with its tool. So it must be given whole, and each tool is tried. */
async function writersOf(store: StoreClient, key: string): Promise<Row[]> {
  const rows: Row[] = [];
  for (const tool of await store.writtenTools())
    for (const { tenant, runId } of (await writes(store, { tool, key, limit: MOST + 1 })).writes) {
      const row = await findRow(store.of(tenant), runId);
      if (row) rows.push(row);
    }
  return rows;
}
