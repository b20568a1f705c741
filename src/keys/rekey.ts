// Bringing a whole store under the current key. The keyring changes first, after which the store refuses any write under
// the old one. Then each text is replaced where it is still as it was read. A repeated call skips what is done.
import { randomUUID } from "node:crypto";
import { type KeptText, type Rewrite, TEXT_KINDS } from "../stores/kept-texts.ts";
import type { Store, StoreState } from "../stores/store.ts";
import { giveWay } from "../util/clock.ts";
import { KeelsonError } from "../util/errors.ts";
import { FORGED } from "../util/sealed.ts";
import type { Keeper } from "./keeper.ts";
import { keyIdOf } from "./keys.ts";
import { openKept } from "./records.ts";
import { type Ring, type RingTerms, sealRing } from "./ring.ts";

export type RekeyReport = {
  /** The store was plain, so what it held was taken on trust. */
  readonly tookIn: boolean;
  /** How many texts this call sealed under the current key. */
  readonly sealed: number;
  /** How many it found that the store's keys had not sealed. They are left as they are, and `verify` names their runs. */
  readonly refused: number;
};

/** How long plain text stays trusted after `rekey` was last seen to be taking it in. */
const TRUST_MS = 300_000;

export async function rekey(keeper: Keeper | undefined): Promise<RekeyReport> {
  if (!keeper) throw refused("It was given no keys. Set KEELSON_KEYS, or use createRuntime({ keys }).", "KEY_MISSING");
  const { store, clock } = keeper;
  let ring = await begin(keeper);
  const report = { tookIn: ring.terms.plainUntil !== undefined, sealed: 0, refused: 0 };
  const view = store.under(ring.stored.id);
  for await (const texts of pagesOf(store)) {
    if ((ring.terms.plainUntil ?? Infinity) < clock.now() + TRUST_MS / 2) {
      // Another call may have finished meanwhile, and that must not be undone.
      const longer = (terms: RingTerms): RingTerms =>
        terms.plainUntil === undefined ? terms : { ...terms, plainUntil: clock.now() + TRUST_MS };
      ring = await amend(keeper, ring, longer);
    }
    const changes: Rewrite[] = [];
    for (const kept of texts) {
      const { place, text } = openKept(ring, kept, kept.text);
      if (text === FORGED) report.refused++;
      else if (keyIdOf(kept.text) !== ring.key.id) changes.push({ ...kept, to: ring.seal(place, text) });
    }
    if (changes.length > 0) await view.rewrite(changes);
    report.sealed += changes.length;
    await giveWay(clock);
  }
  const unfinished = report.tookIn || ring.terms.keys.length > 1;
  if (!unfinished) return report;
  await store.compact();
  await amend(keeper, ring, ({ scope, secret }) => ({ scope, secret, keys: [ring.key.id] }));
  return report;
}

/** Makes the current key the one that is written under. */
async function begin(keeper: Keeper): Promise<Ring> {
  const { store, keys, clock } = keeper;
  const [key] = keys;
  for (;;) {
    const { state, now } = await store.state();
    const ring = keeper.ringOf(state);
    const takesIn = !ring || ring.terms.plainUntil !== undefined;
    // So that a routine change of keys never vouches for what someone has put in the place of an encrypted store.
    if (takesIn && keys.length > 1) {
      throw refused(
        "The store is not wholly encrypted. If it never was, give rekey one key alone. If it was, restore it from a backup.",
      );
    }
    if (ring?.key.id === key.id) return ring;
    if (!ring && !(await mayTakeIn(store, state, now))) continue;
    const terms = ring
      ? { ...ring.terms, keys: [...new Set([key.id, ...ring.terms.keys])] }
      : { scope: randomUUID(), secret: state.secret, keys: [key.id], plainUntil: clock.now() + TRUST_MS };
    await store.changeState({ version: state.version, set: { keyring: sealRing(key, terms) } });
  }
}

/** False if the store has changed since `state`, perhaps by a rival that is doing the same. */
async function mayTakeIn(store: Store, state: StoreState, now: number): Promise<boolean> {
  const refuse = async (error: KeelsonError): Promise<false> => {
    if ((await store.state()).state.version === state.version) throw error;
    return false;
  };
  for await (const texts of pagesOf(store)) {
    if (texts.some(({ text }) => keyIdOf(text) !== undefined))
      return refuse(refused("The store has encrypted records and has lost its keyring. Restore it from a backup."));
  }
  // A holder without keys could not record the result of a write that it has in flight.
  let cursor: string | undefined;
  do {
    const page = await store.list({ status: ["running"], limit: 200, cursor });
    if (page.rows.some(({ leaseUntil }) => (leaseUntil ?? 0) > now))
      return refuse(refused("A worker without keys holds a run. Stop those workers, and rekey again.", "RUN_BUSY"));
    cursor = page.cursor;
  } while (cursor !== undefined);
  return true;
}

/** Changes the keyring's terms, unless it has gone over to another key. */
async function amend(keeper: Keeper, { stored, key }: Ring, change: (terms: RingTerms) => RingTerms): Promise<Ring> {
  for (;;) {
    const { state } = await keeper.store.state();
    const ring = keeper.ringOf(state);
    if (ring?.stored.id !== stored.id) {
      throw new KeelsonError("REKEY_REFUSED", "Another rekey has changed the store's key meanwhile. Let it finish.");
    }
    const keyring = sealRing(key, change(ring.terms), stored.id);
    const changed = await keeper.store.changeState({ version: state.version, set: { keyring } });
    if (changed.kind === "changed") return keeper.ringOf(changed.state) as Ring;
  }
}

async function* pagesOf(store: Store): AsyncGenerator<readonly KeptText[]> {
  for (const kind of TEXT_KINDS) {
    for (let page = await store.texts(kind, null); page.last !== null; page = await store.texts(kind, page.last))
      yield page.texts;
  }
}

function refused(why: string, code: KeelsonError["code"] = "REKEY_REFUSED"): KeelsonError {
  return new KeelsonError(code, `Nothing was rekeyed. ${why}`);
}
