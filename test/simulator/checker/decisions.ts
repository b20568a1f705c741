import { centsOf, type Release, versionOf } from "../releases.ts";
import { type Book, type Books, type FactOf, must, type Of, opOf, type Rule } from "./books.ts";

const REQUIRED = {
  program: "MIGRATE_STATE",
  policy: "REAUTHORIZE",
  tools: "MIGRATE_INTENT",
  model: "REPLAN_FROM_EVIDENCE",
  effort: "REPLAN_FROM_EVIDENCE",
} as const;

/** The parts in which a release differs from what the journal says that the run is under. */
function differences({ revision, started }: Book, release: Release) {
  const { pay } = revision.tools;
  const differs = {
    program: started.agent === "desk" && revision.version !== versionOf(release.state),
    policy: revision.policy !== release.policy,
    tools: pay !== undefined && pay.version !== versionOf(release.pay),
    model: revision.model !== release.model,
    effort: revision.effort !== release.effort,
  };
  return (Object.keys(differs) as (keyof typeof differs)[]).filter((part) => differs[part]);
}

/** P5. Other code does no work before a stored decision names all that differs, and a refusal changes nothing. */
export function storedDecisions(books: Books): Rule {
  const latest = new Map<Book, Of<"decision">>();
  const blocks = new Map<Book, Set<string>>();
  /** The runs whose code keeps a newer policy's request, and those in which it has renewed one as that policy's verdict. */
  const [keeping, renewed] = [new Set<Book>(), new Set<Book>()];

  function decided(entry: Of<"decision">, book: Book, { by, commit, run }: FactOf<"commit">) {
    for (const part of differences(book, by.release as Release)) {
      const named = entry.changes.some(({ field }) => field === part) && entry.required.includes(REQUIRED[part]);
      must(named, () => `a decision of ${run} leaves out that its ${part} changed`);
    }
    const newPolicy = entry.changes.some(({ field }) => field === "policy");
    const differs = book.revision.policy !== by.release?.policy || renewed.has(book);
    must(!newPolicy || differs, () => `${run} took its own policy for another`);
    latest.set(book, entry);
    if (!entry.refused) {
      keeping[entry.newer ? "add" : "delete"](book);
      if (entry.decision !== "RESUME_PENDING_INTENT") renewed.delete(book);
      return;
    }
    // An answer may come while the refusal is being stored, and let another decision through in the same commit.
    const after = commit.entries.slice(commit.entries.indexOf(entry) + 1);
    const next = after.findIndex(({ kind }) => kind === "decision");
    const answered = next > 0 && after.slice(0, next).some(({ kind }) => kind === "answered");
    const rest = answered ? after.slice(0, next) : after;
    const changed = entry.revision || rest.some(({ kind }) => ["handoff", "migrated", "refused"].includes(kind));
    must(!changed, () => `a refused decision changed ${run}`);
  }

  return {
    name: "P5",
    fact(fact) {
      if (fact.kind === "stage" && fact.stateVersion !== undefined) {
        const version = versionOf((fact.by.release as Release).state);
        must(fact.stateVersion === version, () => `${fact.stage} of version ${version} got a state of another`);
        for (const input of fact.paid ?? []) {
          const [op = "", cents] = [opOf(input), centsOf(fact.by.release as Release, "pay", input)];
          must(cents === books.meant.get(op)?.cents, () => `reduce was shown ${op} in the shape of another version`);
        }
      }
      if (fact.kind !== "rest" || fact.view.status !== "blocked" || !fact.view.revision) return;
      const code = fact.view.reason?.code ?? "";
      // A quarantine is stored beside the chain.
      if (code === "RUN_RESTORED") return;
      must(blocks.get(books.of(fact.run))?.has(code), () => `${fact.run} is blocked on ${code}, which is not stored`);
    },
    entry(entry, book, commit) {
      if (entry.kind === "asked" && entry.again === "The request expired." && keeping.has(book)) renewed.add(book);
      if (entry.kind === "decision") decided(entry, book, commit);
      if (entry.kind === "request" || entry.kind === "intent" || entry.kind === "transition") {
        const parts = differences(book, commit.by.release as Release);
        must(parts.length === 0, () => `${commit.run} went on under another ${parts.join(" and ")}, with no decision`);
      }
      const reason = entry.kind === "blocked" ? entry.reason : entry.kind === "observed" ? entry.failure : undefined;
      if (!reason) return;
      must(/\. \S.*\.$/s.test(reason.message), () => `${reason.code} gives no next step`);
      blocks.set(book, (blocks.get(book) ?? new Set()).add(reason.code));
      const onCode = /^(MIGRATION|DOWNGRADE)_/.test(reason.code);
      must(!onCode || latest.get(book)?.refused?.code === reason.code, () => `${reason.code} left no stored decision`);
    },
  };
}
