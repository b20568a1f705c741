import type { Tables } from "../embedded/tables.ts";
import type { SeqText } from "../store.ts";
import type { Connection } from "./connection.ts";

type TextTables = Pick<
  Tables,
  "commits" | "addSnapshot" | "snapshot" | "past" | "putShared" | "sharedText" | "sharedAfter"
>;

const SNAPSHOT = "SELECT seq, text FROM snapshots WHERE run = ? AND seq <= ? ORDER BY seq DESC LIMIT 1";
const PAST = "SELECT seq, text FROM pasts WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq";
const SHARED = "SELECT digest, text FROM shared_texts WHERE digest > ? ORDER BY digest LIMIT ?";

/** What a journal is read from: its commits, its snapshots, its past and the shared texts. */
export function textTables(sql: Connection): TextTables {
  function* texts(query: string, ...values: number[]): Iterable<SeqText> {
    for (const [seq, text] of sql.each<[number, string]>(query, ...values)) yield { seq, text };
  }

  return {
    commits: ({ key }, after) =>
      texts("SELECT seq, text FROM commits WHERE run = ? AND seq > ? ORDER BY seq", key, after),

    addSnapshot({ key }, seq, { text, keepFrom, past, newPast }) {
      sql.run("DELETE FROM snapshots WHERE run = ? AND seq < ?", key, keepFrom);
      sql.run("INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?)", key, seq, text);
      sql.run("DELETE FROM pasts WHERE run = ? AND seq >= ?", key, newPast ? 0 : seq);
      if (past !== undefined) sql.run("INSERT INTO pasts VALUES (?, ?, ?)", key, seq, past);
    },
    snapshot({ key }, seq) {
      const found = sql.get<[number, string]>(SNAPSHOT, key, seq);
      return found && { seq: found[0], text: found[1] };
    },
    past: ({ key, row }, after) => texts(PAST, key, after, row.head.seq),

    putShared({ digest, text }) {
      if (sql.get("SELECT 1 FROM shared_texts WHERE digest = ? AND text = ?", digest, text)) return;
      sql.run("INSERT OR REPLACE INTO shared_texts VALUES (?, ?)", digest, text);
    },
    sharedText: (digest) => sql.get<[string]>("SELECT text FROM shared_texts WHERE digest = ?", digest)?.[0],
    *sharedAfter(after, limit) {
      for (const [digest, text] of sql.each<[string, string]>(SHARED, after, limit)) yield { digest, text };
    },
  };
}
