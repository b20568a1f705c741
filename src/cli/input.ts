// Text and JSON that the user gives, as an argument, a file or standard input.

import { createReadStream } from "node:fs";
import { KeelsonError, messageOf } from "../util/errors.ts";
import { repetitionIn } from "../util/json-text.ts";
import { usageError } from "./exit.ts";

/** Just under the longest string that V8 holds. */
const MOST_BYTES = 500 * 1024 * 1024;
const MARKED: Readonly<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be" };

export function nameOf(path: string): string {
  return path === "-" ? "Standard input" : path;
}

/** `-` is standard input. `tooLarge` makes the error for more than `mostBytes`. */
export async function readText(
  path: string,
  mostBytes: number = MOST_BYTES,
  tooLarge = (name: string): Error => new KeelsonError("INPUT_TOO_LARGE", `${name} is over 500 MiB. Give less.`),
): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of readBytes(path)) {
    size += chunk.length;
    if (size > mostBytes) throw tooLarge(nameOf(path));
    chunks.push(chunk);
  }
  let text = "";
  for await (const piece of decoded(path, chunks)) text += piece;
  return text;
}

/** As `readText`, a piece at a time, for input of any size. */
export function readPieces(path: string): AsyncGenerator<string, void> {
  return decoded(path, readBytes(path));
}

/** Reads UTF-8, or the UTF-16 with a byte order mark that PowerShell's `>` writes. */
async function* decoded(path: string, chunks: Iterable<Buffer> | AsyncIterable<Buffer>): AsyncGenerator<string, void> {
  const refuse = (problem: string): KeelsonError =>
    new KeelsonError("INPUT_ENCODING", `${nameOf(path)} ${problem}. Save it as UTF-8 text, and try again.`);
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  const decode = (bytes: Buffer, stream: boolean): string => {
    decoder ??= new TextDecoder(MARKED[bytes.toString("hex", 0, 2)], { fatal: true });
    let text: string;
    try {
      text = decoder.decode(bytes, { stream });
    } catch {
      throw refuse("is not valid UTF-8");
    }
    if (text.includes("\0")) throw refuse("holds NUL bytes, so it is binary, or UTF-16 without a byte order mark");
    return text;
  };
  // A pipe may give the first byte of the mark alone.
  let held: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    held = Buffer.concat([held, chunk]);
    if (held.length < 2) continue;
    yield decode(held, true);
    held = Buffer.alloc(0);
  }
  yield decode(held, false);
}

async function* readBytes(path: string): AsyncGenerator<Buffer, void> {
  try {
    yield* path === "-" ? process.stdin : createReadStream(path);
  } catch (thrown) {
    throw new KeelsonError("INPUT_UNREADABLE", `${nameOf(path)} ${whyUnreadable(thrown)}. Check the path.`);
  }
}

export function whyUnreadable(thrown: unknown): string {
  const { code } = thrown as NodeJS.ErrnoException;
  if (code === "ENOENT") return "does not exist";
  return code === "EISDIR" ? "is a directory" : `cannot be read (${messageOf(thrown)})`;
}

/** Normalises line endings, so that starting a run again with the same id and file is not a conflict. */
export async function givenText(what: string, argument: string | undefined, file: string | undefined): Promise<string> {
  if (argument !== undefined && file !== undefined)
    throw usageError(`Give the ${what} as an argument or with --file, not both.`);
  const path = file ?? (argument === "-" || (argument === undefined && !process.stdin.isTTY) ? "-" : undefined);
  const text = path === undefined ? (argument ?? "") : (await readText(path)).replace(/\r\n?/g, "\n").trimEnd();
  if (text.trim() !== "") return text;
  throw usageError(`There is no ${what}. Give it as an argument, with --file, or on standard input.`);
}

/** `refuse` gets what is wrong, as the end of a sentence. */
export function parseJson(text: string, refuse: (problem: string) => Error): unknown {
  const exact = (key: string, value: unknown): unknown => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    throw new Error(`the number${key && ` at ${JSON.stringify(key)}`} is too large to keep exactly, so quote it`);
  };
  try {
    const value: unknown = JSON.parse(text, exact);
    const repetition = repetitionIn(text);
    if (repetition) throw new Error(repetition);
    return value;
  } catch (thrown) {
    throw refuse(thrown instanceof RangeError ? "it is nested too deeply" : messageOf(thrown));
  }
}

/** A task or a message. Where the agent has a schema for it, it is JSON, unless the schema takes the text as it is. */
export async function valueFor(
  parse: ((value: string) => { readonly issue?: string } | Promise<{ readonly issue?: string }>) | undefined,
  text: string,
  refuse: (problem: string) => Error,
): Promise<unknown> {
  if (!parse) return text;
  const fitsAsText = !/^\s*[{["]/.test(text) && (await parse(text)).issue === undefined;
  return fitsAsText ? text : parseJson(text, refuse);
}
