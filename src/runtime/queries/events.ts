import type { Stopper } from "../../util/stopper.ts";
import { checkOptions } from "../../util/validator.ts";
import { entriesOf, type JournalEntry, type RunEvent } from "../feed/event.ts";
import type { Feed } from "../feed/feed.ts";
import { JournalReader } from "../io/journal-reader.ts";
import type { StoreClient } from "../io/store-client.ts";
import { gather } from "../io/whole-value.ts";
import { commitsFrom } from "./entries.ts";

export type { JournalEntry, RunEvent };

export type EventOptions = {
  /** The position of the last event already seen. Default 0. */
  readonly after?: number;
  /** `rest` also ends the stream when the run must wait for a person, a message or a time. Default `end`. */
  readonly until?: "end" | "rest";
  readonly signal?: AbortSignal;
};

type Deps = { readonly store: StoreClient; readonly feed: Feed; readonly closing: Stopper };

export async function journal(store: StoreClient, id: string): Promise<JournalEntry[]> {
  const reading = commitsFrom(await JournalReader.open(store, id));
  const commits = await gather(
    store,
    id,
    reading,
    ({ text }) => text.length,
    "Read it an entry at a time with events().",
  );
  return commits.flatMap(({ commit, position }) => entriesOf(commit, position));
}

export function events(deps: Deps, id: string, options: EventOptions): AsyncGenerator<RunEvent, void> {
  const validator = checkOptions("events", options, ["after", "until", "signal"]);
  validator.at("until").expect([undefined, "end", "rest"].includes(options.until), 'be "end" or "rest"');
  if (options.after !== undefined) validator.at("after").integer(options.after, 0);
  validator.at("signal").signal(options.signal);
  return follow(deps, id, options);
}

async function* follow(
  { store, feed, closing }: Deps,
  id: string,
  { after = 0, until, signal }: EventOptions,
): AsyncGenerator<RunEvent, void> {
  if (signal?.aborted || closing.stopped) return;
  const address = store.addressOf(id);
  const { run, watcher } = feed.join(address, after, until === "rest");
  const told = { position: 0, offset: 0 };
  let stopped = false;
  const stop = (): void => {
    stopped = true;
    feed.leave(address, watcher);
  };
  const unlisten = closing.listen(stop);
  signal?.addEventListener("abort", stop);
  try {
    while (!stopped) {
      const event = run.take(watcher);
      if (event) {
        yield event;
        continue;
      }
      const partial = feed.partialOf(address);
      const { position } = watcher;
      const offset = told.position === position ? told.offset : 0;
      if (partial?.position === position && partial.length > offset) {
        Object.assign(told, { position, offset: partial.length });
        yield { kind: "delta", runId: id, position, offset, text: partial.after(offset) };
        continue;
      }
      const more = run.wait(watcher);
      if (!more) return;
      feed.waitsFor(address, run);
      await more;
    }
  } finally {
    stop();
    unlisten();
    signal?.removeEventListener("abort", stop);
  }
}
