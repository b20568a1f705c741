import { counted } from "../../../util/words.ts";
import type { Json } from "../../api-types.ts";
import type { Draft } from "../drafts.ts";
import { type Field, leavesOf, startOf } from "./field.ts";
import { typedJson, typedNumber, typedText } from "./typed-values.ts";

/** What is wrong, by the id of each field that is. */
export type Faults = ReadonlyMap<string, string>;
export type Change = { readonly label: string; readonly from: Json | undefined; readonly to: Json | undefined };
export type Reading = { readonly value: Json; readonly faults: Faults; readonly changes: readonly Change[] };

export function textOf(field: Field, draft: Draft): string {
  return draft[field.id] ?? startOf(field);
}

export function isTouched(field: Field, draft: Draft): boolean {
  return leavesOf(field).some((leaf) => textOf(leaf, draft) !== startOf(leaf));
}

/** The value that a form holds. Whatever was there before and is not touched stays exactly as it was. */
export function read(root: Field, draft: Draft): Reading {
  const faults = new Map<string, string>();
  const changes: Change[] = [];

  function valueAt(field: Field, labels: readonly string[]): Json | undefined {
    const { before, optional, nullable } = field;
    if (before !== undefined && !isTouched(field, draft)) return before;
    const blank = leavesOf(field).every((leaf) => textOf(leaf, draft).trim() === "");
    if (field.kind === "group" && !(blank && (optional || nullable))) {
      const members = field.members.map((each) => [each.name, valueAt(each, [...labels, each.label])] as const);
      if (Array.isArray(before)) return members.map(([, value]) => value ?? null);
      const all = Object.entries({ ...(before as object | undefined), ...Object.fromEntries(members) });
      return Object.fromEntries(all.filter(([, value]) => value !== undefined)) as Json;
    }
    try {
      const to = blank ? nothingIn(field) : typedIn(field, textOf(field, draft).trim());
      if (JSON.stringify(to) !== JSON.stringify(before))
        changes.push({ label: labels.join(", ") || field.label, from: before, to });
      return to;
    } catch (thrown) {
      faults.set(field.id, (thrown as Error).message);
      return undefined;
    }
  }
  return { value: valueAt(root, []) ?? null, faults, changes };
}

function nothingIn({ kind, schema, optional, nullable, before }: Field): Json | undefined {
  if (optional && (before === undefined || !nullable)) return undefined;
  if (nullable) return null;
  if (kind === "lines" && !schema.minItems) return [];
  throw new Error(kind === "choice" ? "Choose one." : "Fill this in.");
}

function typedIn(field: Field, text: string): Json {
  if (field.kind === "text") return typedText(text, field.schema);
  if (field.kind === "number") return typedNumber(text, field.schema);
  if (field.kind !== "lines") return typedJson(text);
  const lines = text.split(/\s*\n\s*/);
  const { minItems = 0, maxItems = Infinity } = field.schema;
  if (lines.length < minItems) throw new Error(`It needs at least ${counted(minItems, "line")}.`);
  if (lines.length > maxItems) throw new Error(`It can have at most ${counted(maxItems, "line")}.`);
  return lines.map((line) => {
    try {
      return typedIn(field.item, line);
    } catch (thrown) {
      throw new Error(`“${line}”: ${(thrown as Error).message}`);
    }
  });
}
