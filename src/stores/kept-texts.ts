// Every text that a store keeps for its runs, as `rekey` reads and replaces it. These types are part of the `Store` port.

import { keyMissing } from "../util/sealed.ts";
import type { StoreState } from "./state.ts";
import type { SharedText } from "./store.ts";

export const TEXT_KINDS = ["shared", "commit", "snapshot", "past", "item", "reason", "schedule"] as const;
export type TextKind = (typeof TEXT_KINDS)[number];

export type TextPlace = {
  readonly kind: TextKind;
  /** The address of the run or the schedule. For a shared text, its digest. */
  readonly id: string;
  /** The `seq`, or an unread item's number. Otherwise 0. */
  readonly n: number;
  /** An item's `keyHash`, or the code of a quarantine reason, whose text is its message. Otherwise empty. */
  readonly name: string;
};

export type KeptText = TextPlace & { readonly text: string };
export type Rewrite = KeptText & { readonly to: string };

/** `last` is the `after` of the next page. It is null if this one is empty, which ends the kind. */
export type TextsPage = { readonly texts: readonly KeptText[]; readonly last: string | null };

/** What an encrypted store keeps of its keys. The `id` changes with the key that it is written under. */
export type Keyring = { readonly id: string; readonly text: string };

export function expectKeyring(state: StoreState, id: string | undefined): void {
  if (state.keyring?.id !== id) throw keyMissing();
}

/** Each shared text that a batch brings, once. */
export function sharedTextsOf(batch: readonly { readonly shared?: readonly SharedText[] }[]): SharedText[] {
  const texts = new Map<string, SharedText>();
  for (const { shared } of batch) if (shared) for (const each of shared) texts.set(each.digest, each);
  return [...texts.values()];
}
