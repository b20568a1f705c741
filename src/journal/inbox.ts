import { fingerprint } from "../util/fingerprint.ts";
import { canonical, digestOf } from "./canonical.ts";
import { checkShape, damaged, FORMAT, parseRecord } from "./commit.ts";
import type { Entry } from "./entry.ts";
import { answerItems, postedEntries, resultFields } from "./entry.ts";
import { type Envelope1, envelope1, keyOfItem1 } from "./formats/format-1.ts";
import { closed, count, digest, flag, json, kinds, type Of, orNull, text } from "./shape.ts";

export const item = kinds({
  ...postedEntries,
  ...answerItems,
  resolution: closed(
    { pending: text, happened: flag, output: json, bytes: count, by: orNull(text) },
    { madeAt: count },
  ),
  /** What became of an attempt that its worker had given up on, or could no longer record. */
  late: closed(
    { turn: count, call: count, attempt: count, bytes: count },
    { ...resultFields, unsent: text, retryAt: count, deferredUntil: count, idempotencyKey: text, sentAt: count },
  ),
  /** What `runtime.complete` was given, unchecked: one of `output` and `error`. */
  completion: closed(
    { idempotencyKey: text, bytes: count, by: orNull(text), madeAt: count },
    { output: json, error: text },
  ),
  /** A person wants the block that was stored at `blockedAt` tried again. */
  retry: closed({ blockedAt: count, by: orNull(text), madeAt: count }),
  /** Something that the run depends on has changed: a child has ended, or an ancestor has a message or a rejection. `urgent` if a person set it off. */
  nudge: closed({}, { urgent: flag }),
});
export type Item = Of<typeof item>;

/** Whether a person is waiting for the run to read it. */
export function isUrgent(posted: Item): boolean {
  if (posted.kind === "nudge") return posted.urgent === true;
  return posted.kind !== "late" && posted.kind !== "completion" && !isNews(posted);
}

/** It tells of another run of the family, and asks nothing of this one. */
export function isNews({ kind }: Item): boolean {
  return kind === "original" || kind === "rejection";
}

const envelope = closed({ format: count, digest, item, keyHash: text });

/**
 * An item waits outside the chain, so it carries a digest of its own, which ties it to its run and to the key that it is
 * posted under. A run has one place for each key, so an item that is copied to another place shows.
 */
export function sealItem(address: string, key: string, value: Item): string {
  const sealed = { format: FORMAT, item: value, keyHash: fingerprint(key) };
  return canonical({ digest: digestOf([address, sealed]), ...sealed });
}

/** An unread item as a store gives it back. */
type StoredItem = { readonly n: number; readonly keyHash?: string; readonly body: string };

export function openItem(address: string, { n, keyHash, body }: StoredItem): Item {
  const where = `Inbox item ${n}`;
  const value = parseRecord(where, body);
  const old = value.format === 1;
  const tooNew = checkShape(where, value, old ? envelope1 : envelope);
  const { digest: stated, ...sealed } = value;
  if (stated !== digestOf([address, old ? value.item : sealed])) throw damaged(where, "its digest does not match");
  if (keyHash !== undefined && !(old ? mayStandAt(keyHash, value as Envelope1) : keyHash === value.keyHash)) {
    throw damaged(where, "another item stands in its place");
  }
  if (tooNew) throw tooNew;
  return (value as Envelope1 | Of<typeof envelope>).item;
}

/** Format 1 did not record an item's key. Most items imply theirs, and the rest at least cannot be in a cancel's place. */
function mayStandAt(keyHash: string, { item: posted }: Envelope1): boolean {
  const key = keyOfItem1(posted);
  return key === undefined ? keyHash !== fingerprint("cancel") : keyHash === fingerprint(key);
}

/** The keys under which a named message, and the answer to a request, each count once. */
export function messageKey(id: string): string {
  return `message:${id}`;
}

/** A request that takes several answers has a `slot` for each. */
export function answerKey(pending: string, slot?: string): string {
  return slot === undefined ? `answer:${pending}` : `answer:${pending}:${slot}`;
}

/** The inbox key that an entry came in under, if that key must stay taken. */
export function keysTakenBy(entry: Entry): string[] {
  if (entry.kind === "answered" || entry.kind === "edit") return [answerKey(entry.pending, entry.slot)];
  return messageIdsIn(entry).map(messageKey);
}

/** The ids of the messages that an entry tells of. One that an edit dropped must not count again either. */
export function messageIdsIn(entry: Entry): readonly string[] {
  if (entry.kind === "forked") return entry.dropped ?? [];
  return entry.kind === "message" && entry.id !== undefined ? [entry.id] : [];
}
