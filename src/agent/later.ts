// The two ways in which a tool says "not now": its result comes later, or it should be tried later.

import { Validator } from "../util/validator.ts";
import { hasBrand } from "./tool.ts";

const DEFERRED: unique symbol = Symbol.for("keelson.deferred");
const RETRY_LATER: unique symbol = Symbol.for("keelson.retry-later");

const LONGEST_MS = 366 * 86_400_000;

export type Deferred = { readonly [DEFERRED]: true; readonly timeoutMs: number };

/**
 * Return this from `execute` once the work has been handed over, or from `reconcile` while it is still under way. The
 * run waits with no worker, until `runtime.complete` gives the result or `timeoutMs` has passed.
 */
export function defer(options: { readonly timeoutMs: number }): Deferred {
  const validator = new Validator("INVALID_ARGUMENT", "defer");
  const { timeoutMs } = validator.object(options, ["timeoutMs"]);
  return { [DEFERRED]: true, timeoutMs: delayIn(validator.at("timeoutMs"), timeoutMs, 1) };
}

export function asksToDefer(returned: unknown): returned is Deferred {
  return hasBrand(returned, DEFERRED);
}

/** Throw this when nothing happened, and the same call may work after `afterMs`. The model is not told. */
export class RetryLater extends Error {
  override readonly name: string = "RetryLater";
  readonly [RETRY_LATER] = true;
  readonly afterMs: number;

  constructor(options: { readonly afterMs: number; readonly message?: string }) {
    const validator = new Validator("INVALID_ARGUMENT", "RetryLater");
    const { afterMs, message = "It asked to be tried later." } = validator.object(options, ["afterMs", "message"]);
    super(String(message));
    this.afterMs = delayIn(validator.at("afterMs"), afterMs, 0);
  }
}

export function isRetryLater(thrown: unknown): thrown is RetryLater {
  return hasBrand(thrown, RETRY_LATER);
}

function delayIn(validator: Validator, ms: unknown, least: number): number {
  return validator.integer(typeof ms === "number" ? Math.ceil(ms) + 0 : ms, least, LONGEST_MS);
}
