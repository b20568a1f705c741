import { clip } from "../util/errors.ts";
import type { Json } from "../util/json.ts";
import type { Shown } from "./api-types.ts";

const WHOLE_CHARS = 4_000;
const PREVIEW_CHARS = 600;

/** Keeps a page small, however large the values on it. */
export function shown(value: Json, source: string, ...path: (string | number)[]): Shown {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  if (text.length <= WHOLE_CHARS) return { value };
  return { preview: cut(text, PREVIEW_CHARS), chars: text.length, source, path };
}

/** As `clip`, but it gives a copy, since a slice would keep the whole of a large string alive. */
export function cut(text: string, chars: number): string {
  return Buffer.from(clip(text, chars)).toString();
}

/** For a value that has no address from which the whole could be fetched. */
export function startOf(value: Json): Shown {
  const cut = shown(value, "");
  return "value" in cut ? cut : { value: `${cut.preview}…` };
}
