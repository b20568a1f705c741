import { hasEnded, LIVE } from "../../core/state/status.ts";
import { awaitsParent } from "../../stores/rows.ts";
import { checkOptions } from "../../util/validator.ts";
import { listRows, load, NO_COMMITS, withDescendants } from "../io/load-row.ts";
import type { Row } from "../io/row.ts";
import type { StoreClient } from "../io/store-client.ts";
import type { Log } from "../log.ts";
import { type By, signatureOf } from "./answers.ts";

export type ConfirmOptions = By & {
  /** These runs, and their descendants, made no write that the store has lost. A tenant's run is `{ tenant, id }`. */
  readonly runs?: readonly (string | { readonly tenant: string; readonly id: string })[];
  /** No run did. */
  readonly lossless?: boolean;
};

export type ConfirmReport = {
  /** Whether there was an unconfirmed restore. */
  readonly confirmed: boolean;
  /** The runs whose marks were cleared. */
  readonly cleared: readonly string[];
};

/** Stops the marking of new runs, and clears the marks that it is told to. Repeating it finishes a cut-short call. */
export async function confirmRestore(
  { store, log }: { readonly store: StoreClient; readonly log: Log },
  options: ConfirmOptions,
): Promise<ConfirmReport> {
  const validator = checkOptions("confirmRestore", options, ["by", "runs", "lossless"]);
  const { by } = signatureOf(options, validator);
  const { runs = [], lossless = false } = options;
  validator.at("runs").expect(Array.isArray(runs), "be a list of run ids");
  validator.at("lossless").flag(lossless);
  validator.expect(!lossless || options.runs === undefined, "have runs or lossless, not both");
  const named = runs.map((run) => {
    if (typeof run !== "object") return { view: store, id: validator.at("runs").name(run) };
    const { tenant, id } = validator.at("runs").object(run, ["tenant", "id"]);
    return { view: store.of(validator.at("runs.tenant").name(tenant)), id: validator.at("runs.id").name(id) };
  });
  for (const { view, id } of named) await load(view, id, NO_COMMITS);

  let state = await store.state();
  const { restored, noticedAt } = state;
  // The operator cannot have meant a restore that is noticed from here on.
  while (restored && state.restored?.at === restored.at) {
    ({ state } = await store.connection.changeState({ version: state.version, set: { restored: null } }));
  }
  const madeAt = store.time.earliest();
  const latest = Math.max(store.time.latest(), noticedAt ?? 0);

  const cleared: string[] = [];
  async function clear(row: Row): Promise<void> {
    // Any post would wake a child whose parent has not decided to.
    if (!row.mark || row.mark.at > latest || hasEnded(row.status) || awaitsParent(row)) return;
    const key = `confirmed:${row.mark.at}:${row.epoch}`;
    const answer = await store.of(row.tenant).post(row.id, key, { kind: "confirmed", by, madeAt }, true, true);
    if (answer === "posted") cleared.push(row.id);
  }
  for (const { view, id } of named)
    for await (const row of withDescendants(view, (await load(view, id, NO_COMMITS)).row)) await clear(row);
  // A run that is still marked may start a marked child behind the walk.
  for (let before = -1; lossless && cleared.length > before; ) {
    before = cleared.length;
    for await (const row of listRows(store, { status: LIVE })) await clear(row);
  }
  log({ level: "info", event: "restore.confirmed", by, cleared: cleared.length });
  return { confirmed: restored !== null, cleared };
}
