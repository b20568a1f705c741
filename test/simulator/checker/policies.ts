import { isDeepStrictEqual } from "node:util";
import type { Origin } from "../history.ts";
import { FEW_TOOLS, type Setting } from "../releases.ts";
import { type Book, type Books, callOf, type FactOf, must, opOf, type Rule } from "./books.ts";

/** P2. Before each Intent or request the policy has ruled on fresh facts, knowing the run's state and the turn's earlier calls. */
export function informedPolicies(books: Books): Rule {
  /** What each process's policy has been shown about each task since its claim. Facts that were loaded later set `staleAt`. */
  const rulings = new Map<string, { op: string; setting: Setting; staleAt?: number }[]>();
  const keyOf = ({ by, run }: { by: Origin; run: string }) => `${by.name} ${opOf(books.of(run).started.task)}`;
  const edits = new Set<string | undefined>();
  /** The grants whose commit landed only after its worker had given it up and loaded newer facts. */
  const givenUp = new Set<string>();
  /** Only `approve` knows an edit that is in no inbox yet. Its trial says nothing of the pass that its process may be in. */
  const triesEdit = ({ ops }: FactOf<"facts">) => ops.some((op) => op.includes("/") && !edits.has(op));
  return {
    name: "P2",
    fact(fact) {
      if (fact.kind === "claim") rulings.set(keyOf(fact), []);
      if (fact.kind === "post" && fact.item.includes('"kind":"edit"')) edits.add(opOf(JSON.parse(fact.item).input));
      if (fact.kind === "facts" && !triesEdit(fact))
        for (const ruling of rulings.get(keyOf(fact)) ?? []) ruling.staleAt ??= fact.time;
      if (fact.kind === "dispatch")
        must(!givenUp.has(fact.grant), () => `${fact.tool} was sent on a ruling that newer facts had replaced`);
      if (fact.kind === "ruling") rulings.get(`${fact.by.name} ${fact.task}`)?.push({ ...fact });
    },
    entry(entry, book, commit) {
      // Older code renews a newer policy's request without running its own.
      if (entry.kind !== "intent" && (entry.kind !== "asked" || entry.again === "The request expired.")) return;
      const call = callOf(book, entry);
      const wanted = books.settingOf(book, call);
      // The next pass may load its facts while a request waits in the draft, or while a commit that was given up travels on.
      const { heldUpAt = Infinity } = commit;
      const made = (rulings.get(keyOf(commit)) ?? [])
        .filter(({ op, setting }) => op === call.op && isDeepStrictEqual(setting, wanted))
        .filter(({ staleAt }) => staleAt === undefined || staleAt > heldUpAt || entry.kind === "asked");
      must(
        made.length > 0,
        () => `${call.op} was ruled on, and the policy never saw it with ${JSON.stringify(wanted)}`,
      );
      if (entry.kind === "intent" && made.every(({ staleAt }) => staleAt !== undefined)) givenUp.add(entry.grant);
    },
  };
}

/** P2. A model's call goes only to a tool that it was offered, and that today's `observe` allows. */
export function offeredTools(): Rule {
  /** By process and task, and for each run's open turn. */
  const [latest, inTurn] = [new Map<string, string[]>(), new Map<Book, string[] | undefined>()];
  return {
    name: "P2",
    fact(fact) {
      if (fact.kind !== "model") return;
      latest.set(`${fact.by.name} ${fact.task}`, fact.offered);
      const narrowed = fact.by.release?.stages === "narrowed" && !fact.summary;
      must(
        !narrowed || fact.offered.every((tool) => FEW_TOOLS.includes(tool)),
        () => `the model was offered ${fact.offered}`,
      );
    },
    entry(entry, book, { by }) {
      if (entry.kind === "proposal") inTurn.set(book, latest.get(`${by.name} ${opOf(book.started.task)}`));
      if (entry.kind !== "intent") return;
      const { op, tool, recheck, planner } = callOf(book, entry);
      if (recheck || planner === "code") return;
      must(inTurn.get(book)?.includes(tool), () => `${op} was granted, and the model had not been offered ${tool}`);
      must(
        by.release?.stages !== "narrowed" || FEW_TOOLS.includes(tool),
        () => `${op} was granted, and ${tool} is not active`,
      );
    },
  };
}
