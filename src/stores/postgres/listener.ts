import type { Client } from "pg";
import { sleep, systemClock } from "../../util/clock.ts";
import type { Listener } from "../watchers.ts";
import { isDirect, type PostgresPool } from "./pool.ts";
import { withSideConnection } from "./side-connection.ts";

const RECONNECT_MS = 500;
const POLL_MS = 50;
/** A connection that was cut without a word is found out only by using it. */
const PING_MS = 5_000;
const ANSWER_MS = 3_000;

/** Passes on the schema's hints until the returned function is called. */
export function listen(pool: PostgresPool, schema: string, notify: Listener): () => void {
  const stopped = new AbortController();
  void (async () => {
    while (!stopped.signal.aborted) {
      // Hints may be lost. The store's other calls report an outage.
      await withSideConnection(pool, (client) => follow(client, schema, notify, stopped.signal)).catch(() => {});
      await sleep(background, RECONNECT_MS, stopped.signal);
    }
  })();
  return () => stopped.abort();
}

const background: typeof systemClock = {
  ...systemClock,
  after: (ms, callback) => systemClock.after(ms, callback, { background: true }),
};

/** Lasts as long as one connection. */
async function follow(client: Client, schema: string, notify: Listener, stopped: AbortSignal): Promise<void> {
  const lost = new AbortController();
  const ended = AbortSignal.any([stopped, lost.signal]);
  const ask = async (text: string): Promise<string | undefined> => {
    const query = { text, query_timeout: ANSWER_MS };
    return (await client.query<{ text: string }>(query)).rows[0]?.text;
  };
  client.on("error", () => lost.abort());
  client.on("notification", ({ payload }) => notify(payload || undefined));
  // LISTEN would stay behind on one of a pooler's shared sessions.
  if (await isDirect(client, ANSWER_MS)) {
    await ask(`LISTEN "${schema}"`);
    notify();
    while (await lasts(PING_MS, ended)) await ask("SELECT 1");
    return;
  }
  let [earlier, last]: (string | undefined)[] = [];
  do {
    const count = await ask(`SELECT last_value || is_called::text AS text FROM "${schema}".hints`);
    // A sequence moves before its transaction commits, so each move is told again at the next look.
    if (count !== earlier) notify();
    [earlier, last] = [last, count];
  } while (await lasts(POLL_MS, ended));
}

async function lasts(ms: number, ended: AbortSignal): Promise<boolean> {
  await sleep(background, ms, ended);
  return !ended.aborted;
}
