// What tenants are owed, whatever the others do.
import { tenantOf } from "../../../src/util/address.ts";
import type { Tenant } from "../tenants/terms.ts";
import { must, type Rule } from "./books.ts";

/** One tenant's write never answers, delays or shares a key with another's, and each happens once in its own. */
export function tenantsApart(): Rule {
  const [owners, paid] = [new Map<string, Tenant>(), new Set<string>()];
  /** The runs that have set out to make each tenant's refunds, and the calls of each run's latest turn. */
  const [senders, turns] = [new Map<string, Set<string>>(), new Map<string, readonly { input?: unknown }[]>()];
  return {
    name: "Tenants",
    fact(fact) {
      if (fact.kind === "billed")
        for (const other of fact.shown) must(other === fact.tenant, () => `${fact.run} got a receipt of ${other}`);
      if (fact.kind === "usage shown")
        must(
          fact.of.length === 1 && fact.of[0] === fact.tenant,
          () => `${fact.tenant} was shown the usage of ${JSON.stringify(fact.of)}`,
        );
      if (fact.kind === "opened") {
        if (!owners.has(fact.key)) owners.set(fact.key, fact.tenant);
        must(owners.get(fact.key) === fact.tenant, () => `two tenants sent the idempotency key ${fact.key}`);
      }
      if (fact.kind === "paid") {
        const deed = `${fact.op} of ${fact.tenant}`;
        must(!paid.has(deed), () => `${deed} was paid twice`);
        paid.add(deed);
      }
      if (fact.kind !== "commit") return;
      const { run } = fact;
      for (const entry of fact.commit.entries) {
        if (entry.kind === "proposal") turns.set(run, entry.calls);
        const metWrite =
          entry.kind === "duplicate" ||
          (entry.kind === "delayed" && entry.identity) ||
          (entry.kind === "asked" && entry.concerns?.some(({ kind }) => kind !== "rejected"));
        if (entry.kind !== "intent" && !metWrite) continue;
        const input = turns.get(run)?.[entry.call]?.input as { op?: string };
        const deed = `${input.op} of ${tenantOf(run)}`;
        if (entry.kind === "intent") senders.set(deed, (senders.get(deed) ?? new Set()).add(run));
        // A write that was made with no tenant may have been for any of them, so a person is asked.
        else
          must(
            senders.has(deed) || (entry.kind === "asked" && senders.has(`${input.op} of null`)),
            () => `${run} was ${entry.kind} for ${deed}, which its tenant never sent`,
          );
      }
    },
  };
}

/** A top run calls only a model that `configure` has given it. */
export function configuredModels(): Rule {
  const given = new Set<string>();
  return {
    name: "Tenants",
    fact(fact) {
      if (fact.kind === "configured") given.add(`${fact.run} ${fact.model}`);
      if (fact.kind !== "billed" || fact.model === "clerk") return;
      must(given.has(`${fact.run} ${fact.model}`), () => `${fact.run} called ${fact.model}, which is not its plan's`);
    },
  };
}

/** A worker walks round the tenants twice over: by rank, and on its open turns. */
const MOST_AHEAD = 2;

/** While a tenant has a new run and gets no claim, no worker begins more than a few runs of any one other. */
export function fairShares(): Rule {
  const [unclaimed, cancelled] = [new Set<string>(), new Set<string>()];
  /** For each tenant that waits, how many runs of each other tenant each worker has begun. */
  const passed = new Map<Tenant, Map<string, number>>();
  return {
    name: "Fairness",
    fact(fact) {
      const first = fact.kind === "commit" ? fact.commit.entries[0] : undefined;
      if (first?.kind === "started" && !first.parent) unclaimed.add((fact as { run: string }).run);
      if (fact.kind === "post" && fact.item.includes('"kind":"cancel"')) cancelled.add(fact.run);
      if (fact.kind !== "claim") {
        // One request claims several runs at once, in no order. So they are judged after the last of them.
        for (const [waiting, counts] of passed)
          for (const [what, ahead] of counts)
            must(ahead <= MOST_AHEAD, () => `${waiting} waited while ${ahead} runs ${what} began`);
        return;
      }
      const tenant = tenantOf(fact.run);
      passed.delete(tenant);
      // A run that is claimed by name was not picked by a worker. A cancelled one goes ahead of the line, only to end.
      if (!unclaimed.delete(fact.run) || !fact.due || cancelled.has(fact.run)) return;
      const what = `of ${tenant} on ${fact.by.name}`;
      for (const waiting of new Set([...unclaimed].map(tenantOf))) {
        if (waiting === tenant) continue;
        const counts = passed.get(waiting) ?? new Map<string, number>();
        passed.set(waiting, counts.set(what, (counts.get(what) ?? 0) + 1));
      }
    },
  };
}
