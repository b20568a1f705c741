// Which keys a store is under, and its secret. The store keeps this sealed, in its state.
import { randomUUID } from "node:crypto";
import type { Keyring, TextPlace } from "../stores/kept-texts.ts";
import type { Clock } from "../util/clock.ts";
import { KeelsonError } from "../util/errors.ts";
import { FORGED, keyMissing } from "../util/sealed.ts";
import { Cipher, type Key, type Keys, keyIdOf } from "./keys.ts";

export type RingTerms = {
  /** Random, and made when the store is first encrypted. It ties every record to this store. */
  readonly scope: string;
  /** Stands in for the state's own. */
  readonly secret: string;
  /** The id of the key that is written under, then those of the keys that `rekey` has yet to retire. */
  readonly keys: readonly string[];
  /**
   * While `rekey` takes in a plain store, plain text is trusted until this time on the reader's own clock. It lapses, so
   * that a holder of the database gains nothing by putting this keyring back later.
   */
  readonly plainUntil?: number;
};

const KEYRING = "keyring";

/** `id` is kept only while the key that is written under stays the same. */
export function sealRing(key: Key, terms: RingTerms, id: string = randomUUID()): Keyring {
  return { id, text: new Cipher(key, KEYRING).seal([id], JSON.stringify(terms)) };
}

export class Ring {
  readonly stored: Keyring;
  readonly terms: RingTerms;
  /** The one that is written under. */
  readonly key: Key;
  readonly #ciphers: ReadonlyMap<string, Cipher>;
  readonly #clock: Clock;

  /** Throws `KEY_MISSING` unless `keys` has every key that the store is under. */
  constructor(keys: Keys, stored: Keyring, clock: Clock) {
    const held = (id: string | undefined): Key => {
      const key = keys.find((each) => each.id === id);
      if (!key) throw keyMissing();
      return key;
    };
    this.key = held(keyIdOf(stored.text));
    const text = new Cipher(this.key, KEYRING).open([stored.id], stored.text);
    if (text === undefined) {
      throw new KeelsonError("STORE_DAMAGED", "The store's keyring has been altered. Restore the store from a backup.");
    }
    this.stored = stored;
    this.terms = JSON.parse(text);
    this.#ciphers = new Map(this.terms.keys.map((id) => [id, new Cipher(held(id), this.terms.scope)]));
    this.#clock = clock;
  }

  /** It was to take in a plain store, and no `rekey` is at work on that now. */
  get lapsed(): boolean {
    return (this.terms.plainUntil ?? Infinity) <= this.#clock.now();
  }

  seal({ kind, id, n, name }: Sealable, text: string): string {
    return (this.#ciphers.get(this.key.id) as Cipher).seal([kind, id, n, name], text);
  }

  /** Gives `FORGED` for a text that it cannot vouch for. */
  open({ kind, id, n, name }: Sealable, text: string): string {
    const keyId = keyIdOf(text);
    if (keyId === undefined) return this.terms.plainUntil === undefined ? FORGED : text;
    return this.#ciphers.get(keyId)?.open([kind, id, n, name], text) ?? FORGED;
  }
}

/** A text that is sent and never kept takes a kind of its own. */
export type Sealable = Omit<TextPlace, "kind"> & { readonly kind: string };
