// Journaled values as the parts of a prompt.

import type {
  LanguageModelV4FilePart,
  LanguageModelV4TextPart,
  LanguageModelV4ToolResultOutput,
} from "@ai-sdk/provider";
import type { Call } from "../core/state/call.ts";
import { outcomeOf } from "../core/state/call.ts";
import type { RunState } from "../core/state/run.ts";
import { brief, seenOf } from "../core/state/shown.ts";
import { type FileValue, filesIn, isFile, replaceFiles } from "../journal/file.ts";
import type { Json } from "../util/json.ts";
import { attach } from "./files.ts";
import { plus, type Size, sizeOf } from "./size.ts";

type Part = LanguageModelV4TextPart | LanguageModelV4FilePart;
type Sized<T> = { readonly value: T; readonly size: Size };

/** How much of one message or result may go out, and which media types can go as files. */
export type Allowance = {
  readonly textBytes: number;
  readonly fileBytes: number;
  readonly takes: RegExp;
  readonly refused: readonly string[];
};

/** An error, or a note about a file, is worth this much however little room is left. */
const LEAST_BYTES = 400;

/** What the model sees of the task. In a recorded prompt, a number stands for that file of the task. */
export function promptOf({ task, prompt }: RunState["started"]): Json {
  if (!prompt) return task;
  const files = filesIn(task);
  const pieces = prompt.map((piece) => (typeof piece === "number" ? (files[piece] ?? "") : piece));
  return pieces.length === 1 ? (pieces[0] as Json) : pieces;
}

/** Text and files in order. Any other value is JSON text, with its files after it. */
export function piecesOf(value: Json): (string | FileValue)[] {
  if (typeof value === "string" || isFile(value)) return [value];
  if (
    Array.isArray(value) &&
    value.some(isFile) &&
    value.every((piece) => typeof piece === "string" || isFile(piece))
  ) {
    return [...value];
  }
  const files: FileValue[] = [];
  const text = JSON.stringify(replaceFiles(value, (found) => `[file ${files.push(found)}, attached]`));
  return [text, ...files];
}

export function partsOf(value: Json, { textBytes, fileBytes, takes, refused }: Allowance): Sized<Part[]> {
  const parts: Part[] = [];
  let text = 0;
  let files = sizeOf(0);
  for (const piece of piecesOf(value)) {
    const attached =
      typeof piece === "string"
        ? piece
        : attach(piece, (type) => takes.test(type) && !refused.includes(type), fileBytes - files.bytes);
    if (typeof attached !== "string") {
      parts.push(attached.part);
      files = plus(files, attached.size);
    } else if (attached.trim() !== "") {
      const cut = excerpt(attached, Math.max(textBytes - text, LEAST_BYTES));
      parts.push({ type: "text", text: cut });
      text += Buffer.byteLength(cut);
    }
  }
  // Providers refuse a message with nothing in it.
  if (parts.length === 0) parts.push({ type: "text", text: "(empty)" });
  return { value: parts, size: plus(files, sizeOf(text + 8)) };
}

export function resultOf(call: Call, given: Allowance): Sized<LanguageModelV4ToolResultOutput> {
  const outcome = outcomeOf(call);
  const edit = call.edits?.made && `An approver changed this call's input to ${brief(call.rawInput, 2_000)}.`;
  // The note comes first, and gets room of its own, so that cutting a long result never cuts it.
  const allowance = edit
    ? { ...given, textBytes: given.textBytes + 2 * Buffer.byteLength(JSON.stringify(edit)) }
    : given;
  if (!outcome?.ok) {
    const error = outcome?.error ?? "Not run.";
    const value = excerpt(edit ? `${edit} ${error}` : error, Math.max(allowance.textBytes, LEAST_BYTES));
    return { value: { type: "error-text", value }, size: sizeOf(Buffer.byteLength(value)) };
  }
  const seen = seenOf(call);
  const result = outcome.duplicate ? { duplicate: true, note: "Already done, so not run again.", result: seen } : seen;
  const output = edit ? { edited: `${edit} The result is for that input.`, result } : result;
  const text = typeof output === "string" ? output : JSON.stringify(output);
  if (text.includes('"$file"') && filesIn(output).length > 0) {
    const { value, size } = partsOf(output, allowance);
    if (value.some(({ type }) => type === "file")) return { value: { type: "content", value }, size };
    const joined = value.map((part) => (part as LanguageModelV4TextPart).text).join("\n");
    return { value: { type: "text", value: joined }, size };
  }
  const cut = excerpt(text, allowance.textBytes);
  const size = sizeOf(Buffer.byteLength(cut));
  if (cut !== text || typeof output === "string") return { value: { type: "text", value: cut }, size };
  return { value: { type: "json", value: output as never }, size };
}

/** The start and the end of a long text, since logs and test runs put their verdict last. */
export function excerpt(text: string, mostBytes: number): string {
  if (text.length * 3 <= mostBytes) return text;
  const bytes = Buffer.byteLength(text);
  if (bytes <= mostBytes) return text;
  const [headBytes, tailBytes] = [Math.floor(mostBytes * 0.75), Math.floor(mostBytes * 0.25)];
  const head = Buffer.from(text.slice(0, headBytes)).toString("utf8", 0, headBytes);
  const end = Buffer.from(text.slice(Math.max(0, text.length - tailBytes)));
  return `${head}\n[cut: ${bytes - headBytes - tailBytes} of ${bytes} bytes are left out here]\n${end.toString("utf8", end.length - tailBytes)}`;
}
