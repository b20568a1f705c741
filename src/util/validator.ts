import { types } from "node:util";
import type { ErrorCode } from "./codes.ts";
import { clip, KeelsonError, sentence } from "./errors.ts";
import { parseIso } from "./time.ts";

const MOST_MS = 2 ** 31 - 1;
export const END_OF_TIME: number = Date.UTC(10_000, 0);

/** Checks one field of something that a user wrote. Each refusal names the path to that field. */
export class Validator {
  private readonly code: ErrorCode;
  private readonly owner: string;
  private readonly path: string;

  constructor(code: ErrorCode, owner: string, path = "") {
    this.code = code;
    this.owner = owner;
    this.path = path;
  }

  at(key: string): Validator {
    return new Validator(this.code, this.owner, `${this.path}${this.path && "."}${clip(key, 80)}`);
  }

  refuse(problem: string): never {
    throw new KeelsonError(this.code, `${this.owner}: ${this.path || "it"} ${sentence(problem)}`);
  }

  expect(condition: unknown, requirement: string): void {
    if (!condition) this.refuse(`must ${requirement}`);
  }

  /** Also narrows types, which TypeScript allows only on a Validator that has a name. */
  must(condition: unknown, requirement: string): asserts condition {
    this.expect(condition, requirement);
  }

  /** An object. With `keys`, any other key is refused: a misspelt `policy` must not mean no policy. */
  object(value: unknown, keys?: readonly string[]): Record<string, unknown> {
    this.must(typeof value === "object" && value !== null && !Array.isArray(value), "be an object");
    const stray = keys && Object.keys(value).find((key) => !keys.includes(key));
    if (stray !== undefined) this.at(stray).refuse(`is not a setting. The settings are ${keys?.join(", ")}`);
    return value as Record<string, unknown>;
  }

  text(value: unknown, most: number): string {
    this.must(typeof value === "string" && value.length <= most, `be text of at most ${most} characters`);
    return value.toWellFormed();
  }

  /** Text that names something, and so is stored and shown exactly as it is. */
  name(value: unknown): string {
    const plain = typeof value === "string" && value.length <= 256 && /^[^\p{Cc}\p{Cs}]+$/u.test(value);
    this.must(plain, "be text of 1 to 256 characters, with no control characters");
    return value;
  }

  integer(value: unknown, least: number, most: number = Number.MAX_SAFE_INTEGER): number {
    const range = most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;
    this.must(
      Number.isSafeInteger(value) && (value as number) >= least && (value as number) <= most,
      `be a whole number ${range}`,
    );
    return value as number;
  }

  duration(value: unknown, least = 1): number {
    return this.integer(value, least, MOST_MS);
  }

  amount(value: unknown): number {
    this.must(typeof value === "number" && value >= 0 && value <= 1e12, "be a finite number, zero or more");
    return value;
  }

  flag(value: unknown): boolean {
    this.must(typeof value === "boolean", "be true or false");
    return value;
  }

  signal(value: unknown): void {
    this.must(value === undefined || value instanceof AbortSignal, "be an AbortSignal");
  }

  /** A Date, milliseconds or ISO text, as milliseconds. */
  time(value: unknown): number {
    const time = typeof value === "string" ? parseIso(value) : value instanceof Date ? value.getTime() : value;
    this.must(
      typeof time === "number" && time >= 0 && time <= END_OF_TIME,
      'be a Date, milliseconds or ISO text such as "2026-12-31", between the years 1970 and 9999',
    );
    return time;
  }

  callback(value: unknown): void {
    this.must(typeof value === "function", "be a function");
  }

  stage(value: unknown): void {
    this.callback(value);
    this.must(
      !types.isAsyncFunction(value) && !types.isGeneratorFunction(value),
      "be synchronous, not async, because it is replayed. Do outside work in a tool, context, base or policy.load",
    );
  }
}

/** Refuses any option of a public method but these, and gives the validator for their values. */
export function checkOptions(method: string, options: unknown, keys: readonly string[]): Validator {
  const validator = new Validator("INVALID_ARGUMENT", method);
  validator.object(options, keys);
  return validator;
}
