// A counter is a figure that many runs share. Quotas and throttles are counters, changed in a commit's own transaction.

export type CounterChange =
  /** The amount may be negative, and is exact to a billionth. `erasedWith` is the address of the run whose erasure removes the counter. */
  | {
      readonly kind: "add";
      readonly counter: string;
      readonly amount: number;
      readonly max?: number;
      readonly erasedWith?: string;
    }
  /** A permit counts 1 until its time. With `max` it is taken, or renewed. Without, only one that is held gets the new time. */
  | {
      readonly kind: "permit";
      readonly counter: string;
      readonly permit: string;
      readonly until: number;
      readonly max?: number;
    };

/** `nextLapse` is when the first of its permits lapses. */
export type Counter = { readonly used: number; readonly nextLapse: number | null };
