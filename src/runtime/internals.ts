// What Keelson's own CLI, console and chat ask of a runtime, beyond its public API.
import type { Store } from "../stores/store.ts";
import type { Runtime } from "./api.ts";
import type { StoreClient } from "./io/store-client.ts";
import type { ChatState, Replacement } from "./queries/chat-state.ts";
import type { EntriesFrom, StoredEntries } from "./queries/entries.ts";
import type { Latest } from "./queries/latest.ts";
import type { Message } from "./queries/messages.ts";
import type { QuotaUse } from "./queries/quotas.ts";
import type { Found } from "./queries/search.ts";
import type { TurnPrompt } from "./queries/turn-prompt.ts";

/** Like the public methods, a tenant's reach only that tenant's runs. */
export type Internals = {
  latest(id: string): Promise<Latest>;
  /** As `runtime.messages`, one at a time, for a run of any size. */
  messages(id: string): AsyncIterable<Message>;
  /** By default, from the start. */
  entries(id: string, from?: EntriesFrom): Promise<StoredEntries>;
  prompt(id: string, turn: number): Promise<TurnPrompt>;
  search(text: string): Promise<Found>;
  quotas(): Promise<QuotaUse[]>;
  readonly heads: Store["heads"];
  readonly waiting: StoreClient["waiting"];
  /** `health` tells what the store last said of itself, and a runtime that drives nothing seldom hears from it. */
  readState(): Promise<void>;
  chatKey(): Promise<string>;
  chatState(id: string, messageId?: string): Promise<ChatState | undefined>;
  replace(id: string, replacement: Replacement): Promise<void>;
};

/** Registered, since a bundler may give the console and the runtime each their own copy of this module. */
export const INTERNALS: unique symbol = Symbol.for("keelson.internals");

export type RuntimeWithInternals = Runtime & { readonly [INTERNALS]: Internals };

export function internalsOf(runtime: Runtime): Internals {
  return (runtime as RuntimeWithInternals)[INTERNALS];
}
