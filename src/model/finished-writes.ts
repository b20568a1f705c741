import type { PastCall } from "../core/state/past.ts";
import { briefOf, closedPastOf, pastOf } from "../core/state/past.ts";
import type { RunState } from "../core/state/run.ts";
import { brief } from "../core/state/shown.ts";
import { isObject } from "../util/json.ts";
import { excerpt } from "./content.ts";

/** Rows under one heading share a line. Those with none have a line each, in order. */
type Row = { readonly heading: string; readonly text: string };

const HEAD = "These calls have been carried out. Do not repeat them.";
/** From the fullest to the tersest. */
const FORMS: readonly ((call: PastCall) => Row)[] = [
  (call) => ({ heading: "", text: `${call.tool} ${brief(call.input, 600)} -> ${briefOf(call.result)}` }),
  (call) => valuesOf(call, 200),
  (call) => valuesOf(call, 48),
];

export const ACTED = "Before that, it acted.";
const CHILD_BYTES = 16_000;
const LEAST_CHILD_BYTES = 400;

/** The writes that a summary stands in for, straight from the journal, so that none rests on the model's memory. */
export function listSummarizedWrites(run: RunState, upTo: number, mostBytes: number): string {
  return listAll(
    closedPastOf(run).filter(({ exchange }) => exchange < upTo),
    mostBytes,
  );
}

/** What a child run wrote, itself or through children that failed. The model must not take "failed" to mean "nothing". */
export function listChildWrites(child: RunState): string {
  return listAll(pastOf(child), CHILD_BYTES);
}

/** What failed children did takes at most half of the room, unless there is nothing else to list. */
function listAll(past: readonly PastCall[], mostBytes: number): string {
  const calls = past.filter(({ written }) => written);
  const byChildren = past
    .filter(({ child }) => child?.wrote)
    .map(({ tool, child }) => `The sub-agent ${tool} did not finish. ${ACTED}\n${child?.wrote}`);
  const room = calls.length > 0 ? mostBytes / 2 : mostBytes;
  const latest = byChildren.slice(-Math.ceil(room / LEAST_CHILD_BYTES));
  const lines = latest.map((told) => excerpt(told, Math.max(LEAST_CHILD_BYTES, room / latest.length)));
  const left = byChildren.length - latest.length;
  if (left > 0) lines.unshift(`${left} earlier sub-agents acted and did not finish, not listed`);
  if (calls.length > 0) lines.unshift(listWrites(calls, mostBytes - Buffer.byteLength(lines.join("\n"))));
  return lines.join("\n");
}

/** To fit, it gives up results first, then long values, and only then counts the oldest calls. */
function listWrites(calls: readonly PastCall[], mostBytes: number): string {
  let rows: Row[] = [];
  for (const form of FORMS) {
    rows = latestThatFit(calls, form, mostBytes - HEAD.length);
    if (rows.length === calls.length) break;
  }
  const listed = count(calls.slice(calls.length - rows.length));
  const unlisted = [...count(calls)].map(([tool, all]) => ({ tool, left: all - (listed.get(tool) ?? 0) }));
  return [
    HEAD,
    ...unlisted.flatMap(({ tool, left }) => (left > 0 ? `${tool}: ${left} earlier calls, not listed` : [])),
    ...[...Map.groupBy(rows, ({ heading }) => heading)].map(
      ([heading, group]) => heading + group.map(({ text }) => text).join(heading ? "; " : "\n"),
    ),
  ].join("\n");
}

function count(calls: readonly PastCall[]): Map<string, number> {
  const tally = new Map<string, number>();
  for (const { tool } of calls) tally.set(tool, (tally.get(tool) ?? 0) + 1);
  return tally;
}

/** It stops when the room is full, so its work does not grow with the run. */
function latestThatFit(calls: readonly PastCall[], form: (call: PastCall) => Row, mostBytes: number): Row[] {
  const rows: Row[] = [];
  const headings = new Set<string>();
  for (let at = calls.length - 1, bytes = 0; at >= 0; at--) {
    const row = form(calls[at] as PastCall);
    bytes += Buffer.byteLength(headings.has(row.heading) ? row.text : row.heading + row.text) + 2;
    if (bytes > mostBytes) break;
    headings.add(row.heading);
    rows.push(row);
  }
  return rows.reverse();
}

function valuesOf({ tool, input }: PastCall, chars: number): Row {
  const fields = isObject(input) ? input : { input };
  const values = Object.values(fields).map((value) => brief(value, chars));
  return { heading: `${tool}(${Object.keys(fields).join(",")}): `, text: values.join(",") };
}
