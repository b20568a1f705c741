import { LIVE, STATUSES, type Status } from "../../core/state/status.ts";
import type { Labels, ListQuery } from "../../stores/store.ts";
import type { Clock } from "../../util/clock.ts";
import { giveWay } from "../../util/clock.ts";
import { checkOptions } from "../../util/validator.ts";
import { tryLoadLatest } from "../io/load-run.ts";
import { familyLabel, isLeased, isPlaceholder, type Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import { openCursor, sealCursor } from "./cursors.ts";
import { type Run, type RunSummary, summaryOf, viewOf, withChildren } from "./run-view.ts";

export type ListOptions = {
  readonly status?: Status | readonly Status[];
  readonly agent?: string;
  /** Runs that have all of these. */
  readonly labels?: Labels;
  /** The children of this run. */
  readonly parent?: string;
  /** The forks of this run, and the forks of those. It may have been erased. */
  readonly family?: string;
  readonly cursor?: string;
  /** Default 50, and at most 1,000. */
  readonly limit?: number;
};

/** Newest first. There are more while `cursor` is set. */
export type Page<T> = { readonly runs: T[]; readonly cursor?: string };

type Deps = { readonly store: StoreClient; readonly clock: Clock };

export async function list({ store, clock }: Deps, options: ListOptions): Promise<Page<Run>> {
  const query = queryOf(options);
  const { status } = query;
  // Only its journal tells how a dead worker left a run.
  const indexed = status?.some((each) => LIVE.includes(each)) ? [...new Set([...status, "running" as const])] : status;
  const runs: Run[] = [];
  let cursor = await openCursor(store, options.cursor);
  do {
    const page = await store.list({ ...query, status: indexed, cursor, limit: query.limit - runs.length });
    const candidates = rowsFor(store, options, page.rows).filter(
      (row) => !status || status.includes(row.status) || !isLeased(row, page.now),
    );
    for (const { id, tenant } of candidates) {
      await giveWay(clock);
      const stored = await tryLoadLatest(store.of(tenant), id);
      const run = stored && !isPlaceholder(stored.row) ? viewOf(stored) : undefined;
      const indexedAs = stored?.row.status === "running" ? undefined : stored?.row.status;
      // The index may lag behind the journal. Such a run is listed under its indexed status, or it would be in no list.
      if (run && (!status || status.includes(run.status) || (indexedAs && status.includes(indexedAs))))
        runs.push(await withChildren(store.of(tenant), run));
    }
    cursor = page.cursor;
  } while (cursor !== undefined && runs.length < query.limit);
  return { runs, ...(await sealCursor(store, cursor)) };
}

export async function summaries(store: StoreClient, options: ListOptions): Promise<Page<RunSummary>> {
  const { rows, cursor } = await store.list({ ...queryOf(options), cursor: await openCursor(store, options.cursor) });
  const runs = rowsFor(store, options, rows)
    .filter((row) => !isPlaceholder(row))
    .map(summaryOf);
  return { runs, ...(await sealCursor(store, cursor)) };
}

/** A family is named by a bare id, which another tenant may use too. */
function rowsFor(store: StoreClient, { family }: ListOptions, rows: readonly Row[]): readonly Row[] {
  return family === undefined ? rows : rows.filter(({ tenant }) => tenant === store.tenant);
}

function queryOf(options: ListOptions): ListQuery {
  const validator = checkOptions("list", options, ["status", "agent", "labels", "parent", "family", "cursor", "limit"]);
  const { agent, parent, family, labels } = options;
  const status = options.status === undefined ? undefined : [options.status].flat();
  validator
    .at("status")
    .expect(status?.every((each) => STATUSES.includes(each)) ?? true, `be among ${STATUSES.join(", ")}`);
  for (const [key, value] of Object.entries(validator.at("labels").object(labels ?? {})))
    validator.at("labels").at(key).text(value, 1_024);
  if (agent !== undefined) validator.at("agent").name(agent);
  if (parent !== undefined) validator.at("parent").name(parent);
  if (family !== undefined) validator.at("family").name(family);
  return {
    status,
    agent,
    parent,
    labels: family === undefined ? labels : { ...labels, ...familyLabel(family) },
    limit: validator.at("limit").integer(options.limit ?? 50, 1, 1_000),
  };
}
