import type { ErrorCode } from "../util/codes.ts";
import { KeelsonError } from "../util/errors.ts";
import type { Line } from "./terminal/text.ts";

export const EXIT = { done: 0, failed: 1, usage: 2, needsSomeone: 3 } as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** A refusal, with lines that say more or give the commands to type. */
export class Refusal extends KeelsonError {
  readonly more: readonly Line[];

  constructor(code: ErrorCode, message: string, more: readonly Line[]) {
    super(code, message);
    this.more = more;
  }
}

export function usageError(message: string, more: readonly Line[] = []): Refusal {
  return new Refusal("USAGE", message, more);
}
