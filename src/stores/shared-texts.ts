import type { SharedText } from "./store.ts";

/** Each shared text that a batch brings, once. */
export function sharedTextsOf(batch: readonly { readonly shared?: readonly SharedText[] }[]): SharedText[] {
  const texts = new Map<string, SharedText>();
  for (const { shared } of batch) if (shared) for (const each of shared) texts.set(each.digest, each);
  return [...texts.values()];
}
