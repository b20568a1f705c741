import { isDeepStrictEqual } from "node:util";
import { addressOf } from "../../../src/util/address.ts";
import { centsOf, plantedRuling, type Release } from "../releases.ts";
import { type Book, type Books, type Call, callOf, type FactOf, must, type Rule } from "./books.ts";
import { CLAIMS_TO_SET_ASIDE } from "./writes.ts";

type Ruled = {
  readonly by: Release;
  readonly cents: number;
  readonly limit: number;
  said: string;
  readonly turn: number;
};

/** A call, with the held calls that it goes on from. */
type Case = {
  readonly book: Book;
  readonly tool: string;
  readonly rulings: Ruled[];
  inputs: unknown[];
  asked: boolean;
};

type Run = { entries: number; limit: number; held: Case[]; kept: Set<Case> };

/** A backtest reports just the calls on which the business's rules differ, and touches nothing. */
export function exactBacktests(books: Books): Rule {
  const finalCodes = new Map<string, string | undefined>();
  const cases = new Map<Call, Case>();
  const byRequest = new Map<string, Case>();
  const runs = new Map<string, Run>();

  function caseOf(call: Call, book: Book, run: Run) {
    const isSame = ({ tool, inputs }: Case) =>
      tool === call.tool && inputs.some((each) => isDeepStrictEqual(each, call.input));
    const fresh = { book, tool: call.tool, rulings: [], inputs: [call.input], asked: false };
    const found = cases.get(call) ?? run.held.find(isSame) ?? fresh;
    if (!cases.has(call)) run.held = run.held.filter((other) => other !== found);
    cases.set(call, found);
    return found;
  }

  function compare({ release, planted, report, touched }: FactOf<"backtest">) {
    must(touched.length === 0, () => `a backtest called ${touched}`);
    const unread = new Set(report.unjudged.map(({ runId }) => runId));
    const isStored = ({ book, rulings }: Case) =>
      rulings.length > 0 && !book.deleted && (!planted || !book.started.parent);
    const ruled = [...new Set(cases.values())].filter(isStored);
    // No reader loads a run that was cancelled unread, even once it is repaired.
    for (const { runId, what, reason } of report.unjudged) {
      const unreadable = books.of(runId).damagedUntil === Infinity || finalCodes.get(runId) === reason.code;
      must(what === "run" && unreadable, () => `a backtest could not judge a ${what} of ${runId}: ${reason.message}`);
    }
    const judged = ruled.filter(({ book }) => !unread.has(book.started.id));
    must(
      report.diverged.length === 0,
      () => `a backtest says that a stage differs: ${JSON.stringify(report.diverged[0])}`,
    );
    must(
      report.calls === judged.length,
      () => `a backtest counts ${report.calls} calls, and there were ${judged.length}`,
    );

    const expected = judged.flatMap(({ book, tool, rulings }) => {
      const pairs = rulings.map(({ by, cents, limit, said, turn }) => {
        const [was, now] = [
          plantedRuling(by, undefined, tool, cents, limit),
          plantedRuling(release, planted, tool, cents, limit),
        ];
        const differs = was.kind !== now.kind || was.role !== now.role || was.count !== now.count;
        return differs ? [book.started.id, turn, tool, cents, was.kind, now.kind, said].join(" ") : undefined;
      });
      return pairs.find(Boolean) ?? [];
    });
    const reported = report.changed.map(({ runId, turn, tool, input, was, now, answer }) =>
      [
        runId,
        turn,
        tool,
        centsOf(release, tool, input),
        was,
        now,
        answer === "rejected" || answer === "edited" ? "no" : "",
      ].join(" "),
    );
    must(
      isDeepStrictEqual(reported.sort(), expected.sort()),
      () => `a backtest (${planted}) reports [${reported}], not [${expected}]`,
    );
  }

  return {
    name: "Backtest",
    fact(fact) {
      if (fact.kind === "final") finalCodes.set(fact.run, fact.view.reason?.code);
      if (fact.kind === "backtest") compare(fact);
      if (fact.kind !== "commit") return;
      const run = runs.get(fact.run) ?? { entries: 0, limit: 0, held: [], kept: new Set() };
      runs.set(fact.run, run);
      run.entries += fact.commit.entries.length;
    },
    entry(entry, book, { run: id, by, commit }) {
      const run = runs.get(id) as Run;
      if (entry.kind === "facts") run.limit = entry.facts.limit;
      const position = run.entries - commit.entries.length + commit.entries.indexOf(entry);
      if (position < (book.started.fork?.copied ?? 0)) return;
      // Of two equal calls in one reply, the first goes on from a held one, whichever is dealt with first.
      for (const call of book.turn) if (!call.told) caseOf(call, book, run);
      const decided = entry.kind === "decision" && !entry.refused;
      if (decided) run.kept = new Set(entry.newer ? [...cases.values()].filter(({ asked }) => asked) : []);
      const sleeps = entry.kind === "paused" || (entry.kind === "transition" && entry.next === "suspend");
      if (sleeps || (decided && entry.required.includes("REVALIDATE_BASE"))) run.held = [];
      const answered = entry.kind === "answered" ? byRequest.get(entry.pending) : undefined;
      if (answered && !entry.approved) for (const ruling of answered.rulings) ruling.said = "no";
      if (!("call" in entry)) return;

      const call = callOf(book, entry);
      const found = caseOf(call, book, run);
      if (entry.kind === "held" && found.asked) run.held.push(found);
      if (entry.kind === "migrated") found.inputs = [entry.input];
      if (entry.kind === "edited") {
        found.inputs = [found.inputs[0], entry.input];
        for (const ruling of found.rulings) ruling.said = "no";
      }
      if (entry.kind === "asked") {
        byRequest.set(entry.pending, found);
        found.asked = true;
        // Older code renews a newer policy's request as it stood.
        if (run.kept.has(found) && entry.again === "The request expired.") return;
      }
      if (entry.kind !== "asked" && entry.kind !== "intent" && (entry.kind !== "refused" || entry.code !== "DENIED"))
        return;
      const cents = centsOf(by.release, call.tool, found.inputs.at(-1));
      const limit = books.limitOf(book, call, by.release, run.limit);
      found.rulings.push({ by: by.release, cents, limit, said: "", turn: call.turn });
    },
  };
}

/** Where the code has not changed, a backtest finds nothing, and touches nothing. */
export function quietBacktests(): Rule {
  const epochs = new Map<string, number>();
  /** So many of their workers died that they were set aside, and then they were cancelled. Nobody reads such a run. */
  const abandoned = new Set<string>();
  return {
    name: "Backtest",
    fact(fact) {
      if (fact.kind === "claim") epochs.set(fact.run, fact.epoch);
      const unread = fact.kind === "released" && fact.status === "cancelled" && fact.code === "RECOVERY_LOOP";
      if (unread && (epochs.get(fact.run) ?? 0) >= CLAIMS_TO_SET_ASIDE) abandoned.add(fact.run);
      if (fact.kind !== "backtest") return;
      const { ok, changed, diverged, unjudged } = fact.report;
      must(fact.touched.length === 0, () => `a backtest called ${fact.touched}`);
      const found =
        changed[0] ?? diverged[0] ?? unjudged.find(({ tenant, runId }) => !abandoned.has(addressOf(tenant, runId)));
      must(!found && (ok || unjudged.length > 0), () => `a backtest of unchanged code found ${JSON.stringify(found)}`);
    },
  };
}
