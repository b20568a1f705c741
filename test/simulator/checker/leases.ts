import { LEASE_MS } from "../process.ts";
import { START } from "../world.ts";
import { type Book, type FactOf, must, type Rule } from "./books.ts";

/** P4. A lease is taken from nobody before it lapses, lapses only under a fault, and covers each dispatch. */
export function keptLeases(): Rule {
  const leases = new Map<string, { readonly holder: string; until: number }>();
  const troubled = new Set<string>();
  return {
    name: "Leases",
    fact(fact) {
      if (fact.kind === "troubled") troubled.add(fact.by.name);
      if (fact.kind === "store restored") leases.clear();
      if (fact.kind === "released" || fact.kind === "deleted") leases.delete(fact.run);
      if (fact.kind !== "claim" && fact.kind !== "renewed" && fact.kind !== "dispatch") return;
      const { run, time } = fact;
      const lease = leases.get(run);
      if (fact.kind === "claim") leases.set(run, { holder: fact.by.name, until: time + LEASE_MS });
      if (!lease) return;
      const { holder, until } = lease;
      if (fact.kind === "renewed") lease.until = time + LEASE_MS;
      if (fact.kind === "dispatch")
        must(time < until, () => `a call of ${run} went out ${time - until} ms after its lease`);
      if (fact.kind !== "claim") return;
      must(time >= until, () => `${run} was taken from ${holder}, ${until - time} ms before its lease lapsed`);
      must(troubled.has(holder), () => `${holder} let its lease on ${run} lapse, though nothing was wrong`);
    },
  };
}

/** P2. A worker claims nothing while a newer revision is alive, and grants nothing more once it has heard of a newer worker. */
export function newestWorkers(): Rule {
  /** When the first runtime with each revision began. */
  const ages = new Map<string, number>();
  /** Each process's latest announcement of each agent. */
  const latest = new Map<string, FactOf<"announced">>();
  /** Who wrote each run's latest commit, at which epoch, and when they then heard that they were replaced. */
  const held = new Map<Book, { readonly by: string; readonly epoch: number; replacedAt?: number }>();
  const ageOf = ({ agent, revision }: FactOf<"announced">) => ages.get(`${agent} ${revision}`);
  return {
    name: "Fleet",
    fact(fact) {
      if (fact.kind === "announced") {
        ages.set(`${fact.agent} ${fact.revision}`, ageOf(fact) ?? fact.began);
        latest.set(`${fact.by.name} ${fact.agent}`, fact);
      }
      if (fact.kind === "replaced") {
        for (const [{ started }, hold] of held)
          if (hold.by === fact.by.name && started.agent === fact.agent) hold.replacedAt ??= START + fact.time;
      }
      const own = fact.kind === "claim" && latest.get(`${fact.by.name} ${fact.due}`);
      if (!own) return;
      for (const other of latest.values()) {
        const newer = other.agent === own.agent && other.time + other.ttlMs > fact.time && ageOf(other) > ageOf(own);
        must(!newer, () => `${own.by.name} claimed ${fact.run}, beside the newer ${other.by.name}`);
      }
    },
    entry(entry, book, { run, by, epoch }) {
      if (held.get(book)?.epoch !== epoch) held.set(book, { by: by.name, epoch });
      const replacedAt = held.get(book)?.replacedAt ?? Infinity;
      must(
        entry.kind !== "intent" || entry.now <= replacedAt,
        () => `${by.name} granted a call of ${run}, knowing of a newer worker`,
      );
    },
  };
}
