import type { Clock } from "../../util/clock.ts";
import type { HeldLease } from "./held-lease.ts";

/** Long enough that loading a run again is a small part of it. */
export const SLICE_MS = 5_000;

/** Asks the runs that have had their time to make way, while a full worker keeps others waiting. */
export class TimeSlices {
  private readonly clock: Clock;
  /** When each began, oldest first. */
  private readonly began = new Map<HeldLease, number>();
  private asked: HeldLease[] = [];

  constructor(clock: Clock) {
    this.clock = clock;
  }

  begin(lease: HeldLease): void {
    this.began.set(lease, this.clock.monotonic());
  }

  /** The slot that it frees may be all that was wanted. Gives whether any run had been asked. */
  end(lease: HeldLease): boolean {
    this.began.delete(lease);
    return this.withdraw();
  }

  /** All are asked, since any of them may be in a long call. The first to end a turn makes way. */
  async review(othersWait: () => Promise<boolean>): Promise<void> {
    const wanted = this.overdue().length > 0 && (await othersWait());
    this.withdraw();
    if (wanted) this.asked = this.overdue();
    for (const lease of this.asked) lease.yielding = true;
  }

  withdraw(): boolean {
    const { asked } = this;
    this.asked = [];
    for (const lease of asked) lease.yielding = false;
    return asked.length > 0;
  }

  private overdue(): HeldLease[] {
    const by = this.clock.monotonic() - SLICE_MS;
    return [...this.began].flatMap(([lease, at]) => (at <= by ? lease : []));
  }
}
