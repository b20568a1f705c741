// One typed text as the value that it means. Each throws, in plain words, where it is not sure or the tool would refuse.
import { repetitionIn } from "../../../util/json-text.ts";
import { counted } from "../../../util/words.ts";
import type { Json } from "../../api-types.ts";
import type { Schema } from "./field.ts";

const FORMATS: Readonly<Record<string, string>> = {
  email: "Write an email address, such as name@example.com.",
  date: "Write a date as year, month and day, such as 2026-03-31.",
  "date-time": "Write a date and a time, such as 2026-03-31T14:30:00Z.",
  uuid: "Write the whole ID: 32 letters and digits, in five groups with hyphens.",
  uri: "Write a whole web address, such as https://example.com/page.",
};
/** A number with more digits than this may be rounded. */
const EXACT_DIGITS = 15;

/** A point and a comma both mark decimals. Each also groups thousands somewhere, so "1,250" and "1.250" are refused. */
export function typedNumber(text: string, schema: Schema): number {
  if (schema.type === "integer" && !/^-?\d+$/.test(text))
    throw new Error("Write a whole number, in digits only: no point, comma or space.");
  if (!/^-?(\d+|\d*[.,]\d+)$/.test(text))
    throw new Error("Write a number such as 1250.50, with no currency sign and nothing between the thousands.");
  if (/^-?[1-9]\d{0,2}[.,]\d{3}$/.test(text))
    throw new Error(
      `This can be read in two ways. Write ${text.replace(/[.,]/, "")}, or ${text}0 if those are decimals.`,
    );
  const value = Number(text.replace(",", "."));
  const exact = /[.,]/.test(text)
    ? text.replace(/\D/g, "").replace(/^0+|0+$/g, "").length <= EXACT_DIGITS
    : Number.isSafeInteger(value);
  if (!exact) throw new Error("This has too many digits to be kept exactly.");

  const { minimum = -Infinity, maximum = Infinity, exclusiveMinimum = -Infinity, exclusiveMaximum = Infinity } = schema;
  if (value < minimum) throw new Error(`It must be at least ${minimum}.`);
  if (value > maximum) throw new Error(`It must be at most ${maximum}.`);
  if (value <= exclusiveMinimum) throw new Error(`It must be more than ${exclusiveMinimum}.`);
  if (value >= exclusiveMaximum) throw new Error(`It must be less than ${exclusiveMaximum}.`);
  const steps = schema.multipleOf ? value / schema.multipleOf : 0;
  if (Math.abs(steps - Math.round(steps)) > 1e-4) throw new Error(`It must be in steps of ${schema.multipleOf}.`);
  return value;
}

export function typedText(text: string, { minLength = 0, maxLength = Infinity, pattern, format = "" }: Schema): string {
  const { length } = [...text];
  if (length < minLength) throw new Error(`It needs at least ${counted(minLength, "character")}, and has ${length}.`);
  if (length > maxLength) throw new Error(`It can have at most ${counted(maxLength, "character")}, and has ${length}.`);
  if (format === "uri" && !URL.canParse(text)) throw new Error(FORMATS.uri);
  if (pattern === undefined || matches(text, pattern)) return text;
  if (Object.hasOwn(FORMATS, format)) throw new Error(FORMATS[format]);
  const start = pattern.includes("|") ? "" : (/^\^([\w-]+)(?![?*{])/.exec(pattern)?.[1] ?? "");
  if (!text.startsWith(start)) throw new Error(`It must begin with “${start}”.`);
  throw new Error("This does not have the expected form. Check it for a missing or an extra character.");
}

/** A pattern that this browser cannot read is left to the server. */
function matches(text: string, pattern: string): boolean {
  try {
    return new RegExp(pattern, "u").test(text);
  } catch {
    return true;
  }
}

/** JSON that a person typed. Throws, in their words, where parsing would fail or would change a number or drop a field. */
export function typedJson(text: string): Json {
  const exact = (_key: string, value: unknown): unknown => {
    if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER)
      throw new RangeError("A number here is too large to keep exactly. Put it in quotes.");
    return value;
  };
  try {
    const value: Json = JSON.parse(text, exact);
    const repetition = repetitionIn(text);
    if (repetition) throw new Error(`This JSON is ambiguous: ${repetition}.`);
    return value;
  } catch (thrown) {
    if (thrown instanceof SyntaxError) throw new Error(`This is not JSON: ${thrown.message}`);
    throw thrown;
  }
}
