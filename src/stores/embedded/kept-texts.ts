// Reading and replacing kept texts. The PostgreSQL store states the same rules in SQL.
import { PAGE, takePage } from "../contents.ts";
import type { KeptText, Rewrite, TextKind, TextsPage } from "../kept-texts.ts";
import { schedulesAfter } from "./schedules.ts";
import type { Tables } from "./tables.ts";

/** A place is a shared text's digest, a schedule's id, or a run's key and a number with a colon between them. */
export function textsAt(tables: Tables, kind: TextKind, after: string | null): TextsPage {
  if (kind === "shared" || kind === "schedule") {
    const found =
      kind === "shared"
        ? takePage(tables.sharedAfter(after ?? "", PAGE.rows), PAGE.size)
        : schedulesAfter(tables, after);
    const texts = found.map((each) => ({
      kind,
      id: "id" in each ? each.id : each.digest,
      n: 0,
      name: "",
      text: each.text,
    }));
    return { texts, last: texts.at(-1)?.id ?? null };
  }
  const [afterKey = 0, afterN = 0] = (after ?? "0").split(":").map(Number);
  const texts: KeptText[] = [];
  let last: string | null = null;
  let size = 0;
  for (const { key, ...kept } of tables.textsAfter(kind, afterKey, afterN)) {
    texts.push(kept);
    last = `${key}:${kept.n}`;
    size += kept.text.length;
    if (size >= PAGE.size || texts.length >= PAGE.rows) break;
  }
  return { texts, last };
}

export function rewrite(tables: Tables, change: Rewrite): void {
  const { kind, id, text, to } = change;
  if (kind === "schedule") {
    const row = tables.schedule(id);
    if (row?.text === text) tables.setSchedule({ ...row, text: to });
  } else if (kind !== "shared") tables.rewrite({ ...change, kind });
  else if (tables.sharedText(id) === text) tables.putShared({ digest: id, text: to });
}
