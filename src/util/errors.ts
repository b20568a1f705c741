import type { ErrorCode } from "./codes.ts";
import { Secrets } from "./secrets/secrets.ts";

/** Why a run stopped or a call was refused. The message gives the cause, then the next step. */
export type Reason = {
  readonly code: ErrorCode;
  readonly message: string;
  /** What `extend` would have to raise: a budget, to at least this total, or a limit. `runId` if it is an ancestor's. */
  readonly raise?: {
    readonly budget?: Readonly<Record<string, number>>;
    readonly limit?: string;
    readonly runId?: string;
  };
};

const BRAND = Symbol.for("keelson.error");

/** A wrong call or an operating fault. `code` is stable across releases; docs/errors.md lists them all. */
export class KeelsonError extends Error {
  override readonly name: string = "KeelsonError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

// A bundler or a dev server may load Keelson twice, and a runtime of one copy is then used by the other.
Object.defineProperty(KeelsonError.prototype, BRAND, { value: true });
Object.defineProperty(KeelsonError, Symbol.hasInstance, {
  value(this: unknown, thrown: unknown): boolean {
    if (this !== KeelsonError) return Function.prototype[Symbol.hasInstance].call(this, thrown);
    return typeof thrown === "object" && thrown !== null && BRAND in thrown;
  },
});

export function hasCode(thrown: unknown, ...codes: ErrorCode[]): boolean {
  return thrown instanceof KeelsonError && codes.includes(thrown.code);
}

/** Guards Keelson's own rules. It stays on in production, because going on would be worse than stopping. */
export function invariant(condition: unknown, rule: string): asserts condition {
  if (!condition) throw new KeelsonError("INTERNAL", `Keelson broke its own rule: ${rule}. Please report this.`);
}

const MESSAGE_CHARS = 2_000;

/** What was thrown, as bounded text that is safe to journal. Never throws itself. */
export function messageOf(thrown: unknown, secrets: Secrets = new Secrets()): string {
  let text: string;
  try {
    const message: unknown = (thrown as { message?: unknown } | null | undefined)?.message;
    text = typeof message === "string" && message !== "" ? message : String(thrown);
  } catch {
    text = "an error that cannot be printed";
  }
  return clip(secrets.scrub(text), MESSAGE_CHARS);
}

/** Ends someone else's words with a full stop, unless they have ended already. */
export function sentence(text: string): string {
  return /[.!?]$/.test(text) ? text : `${text}.`;
}

/** The latest time that a Date can show. */
export const LAST_DATE = 8.64e15;

export function timeOf(ms: number): string {
  return new Date(Math.min(ms, LAST_DATE)).toISOString();
}

export function clip(text: string, chars: number): string {
  return (text.length > chars ? `${text.slice(0, chars)}…` : text).toWellFormed();
}
