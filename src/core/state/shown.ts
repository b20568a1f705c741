// What a tool shows the model in place of its output. A file that the output already holds is stored as a path to it.

import type { FileValue } from "../../journal/file.ts";
import { replaceFiles } from "../../journal/file.ts";
import { clip } from "../../util/errors.ts";
import { isObject, type Json, type JsonObject, own } from "../../util/json.ts";
import type { Call } from "./call.ts";
import { outcomeOf } from "./call.ts";

type Path = readonly string[];
type FileAt = { readonly $fileAt: Path; readonly mediaType: string; readonly filename?: string };

export function referTo(shown: FileValue, output: Json): FileValue | FileAt {
  const { data, ...about } = shown.$file;
  const path = pathTo(data, output);
  return path ? { $fileAt: path, ...about } : shown;
}

/** What the model may see of a call that succeeded. */
export function seenOf({ attempt }: Call): Json {
  if (attempt.kind !== "done") return null;
  const { outcome, shown } = attempt;
  return seenIn({ output: outcome.ok ? outcome.output : null, shown });
}

export function seenIn({ output, shown }: { readonly output: Json; readonly shown?: Json }): Json {
  if (shown === undefined) return output;
  if (!Array.isArray(shown)) return shown;
  return shown.map((piece: Json) => {
    if (!isObject(piece) || !Array.isArray(piece.$fileAt)) return piece;
    const { $fileAt: path, ...about } = piece as FileAt;
    const data = path.reduce((node: Json, key) => own((node ?? {}) as JsonObject, key) ?? null, output);
    return { $file: { ...about, data } };
  });
}

function pathTo(text: string, node: Json): Path | undefined {
  if (node === text) return [];
  if (typeof node !== "object" || node === null) return undefined;
  for (const [key, member] of Object.entries(node)) {
    const rest = pathTo(text, member);
    if (rest) return [key, ...rest];
  }
  return undefined;
}

/** A value as short text for the model, without its files. */
export function brief(value: Json, chars: number): string {
  return clip(JSON.stringify(replaceFiles(value, () => "[file]")), chars);
}

export function briefResultOf(call: Call, chars: number): string {
  const outcome = outcomeOf(call);
  return outcome?.ok === false ? `the error ${brief(outcome.error, chars)}` : brief(seenOf(call), chars);
}
