import { hasWritten } from "../../core/state/call.ts";
import { callAt } from "../../core/state/run.ts";
import type { Item } from "../../journal/inbox.ts";
import { idOf, tenantOf } from "../../util/address.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../log.ts";
import { tryLoadLatest } from "./load-run.ts";
import type { StoreConnection } from "./store-connection.ts";
import { recordAfterEnd } from "./write-after-end.ts";

export type LateResult = Extract<Item, { kind: "late" }>;

/** The end of an attempt that no commit holds yet. Its holder says that one does, or else sends it to the inbox. */
export type Unsaved = { saved(): void; send(): Promise<void> };

const RETRY_MS = 500;
const UNRECORDED =
  "A call went through after its run had ended or moved. If it was also sent again, check that it took effect once.";

/** Results that could not go into the journal. Each is kept until the store has taken it into its run's inbox. */
export class Outbox {
  private readonly store: StoreConnection;
  private readonly clock: Clock;
  private readonly log: Log;
  /** By idempotency key: how many attempts are still running, or have a result that the store does not have yet. */
  private readonly awaited = new Map<string, number>();
  /** Each tries again to send a result that the store did not take. */
  private readonly retries: (() => Promise<void>)[] = [];
  private cancelRetry: (() => void) | undefined;
  private closed = false;

  constructor(store: StoreConnection, clock: Clock, log: Log) {
    this.store = store;
    this.clock = clock;
    this.log = log;
  }

  /** Notes that an attempt is under way, until the function that it gives is called. */
  begin(idempotencyKey: string): () => void {
    const { awaited } = this;
    awaited.set(idempotencyKey, (awaited.get(idempotencyKey) ?? 0) + 1);
    return () => {
      const left = (awaited.get(idempotencyKey) ?? 1) - 1;
      if (left > 0) awaited.set(idempotencyKey, left);
      else awaited.delete(idempotencyKey);
    };
  }

  awaits(idempotencyKey: string): boolean {
    return this.awaited.has(idempotencyKey);
  }

  /** If the attempt did something, it stays awaited, since this process may claim the run again while the commit is slow. */
  keep(address: string, item: LateResult): Unsaved {
    const inert = item.unsent !== undefined || item.error !== undefined;
    const saved = inert ? () => {} : this.begin(item.idempotencyKey ?? "");
    return { saved, send: () => this.send(address, item).finally(saved) };
  }

  /** Resolves after the first try, and never rejects. */
  send(address: string, item: LateResult): Promise<void> {
    const { turn, call, attempt, idempotencyKey, sentAt } = item;
    const key = `late:${turn}:${call}:${attempt}:${idempotencyKey}:${sentAt}`;
    const about = { run: idOf(address), tenant: tenantOf(address) ?? undefined, turn, call };
    const ended = this.begin(idempotencyKey ?? "");
    const tryToSend = async (): Promise<void> => {
      try {
        const answer = await this.store.post(address, key, item);
        if ((answer === "ended" || answer === "sealed") && (item.output !== undefined || item.failure)) {
          if (answer === "ended") await this.record(address, item);
          this.log({ level: "error", event: "result.unrecorded", ...about, attempt, message: UNRECORDED });
        }
      } catch {
        if (!this.closed) return this.retryLater(tryToSend);
        this.log({ level: "error", event: "result.lost", ...about });
      }
      ended();
    };
    return tryToSend();
  }

  close(): Promise<void> {
    this.closed = true;
    this.cancelRetry?.();
    return this.retry();
  }

  private async record(address: string, { turn, call: index, idempotencyKey }: LateResult): Promise<void> {
    const store = this.store.of(tenantOf(address));
    const run = (await tryLoadLatest(store, idOf(address)))?.run;
    const call = run && callAt(run, { turn, index });
    if (call && call.attempt.intent?.idempotencyKey === idempotencyKey && !hasWritten(call))
      await recordAfterEnd(store, run, call);
  }

  private retryLater(tryToSend: () => Promise<void>): void {
    this.retries.push(tryToSend);
    this.cancelRetry ??= this.clock.after(RETRY_MS, () => void this.retry(), { background: true });
  }

  private async retry(): Promise<void> {
    this.cancelRetry = undefined;
    await Promise.all(this.retries.splice(0).map((tryToSend) => tryToSend()));
  }
}
