import { must, type Rule } from "./books.ts";

/** Once the faults have stopped, a run at rest names what it waits for, and someone has been told. */
export function namedWaits(): Rule {
  const told = new Set<string>();
  /** The story also looks at these once they have ended, to repair them. */
  const damaged = new Set<string>();
  const statuses = new Map<string | undefined, string>();
  return {
    name: "Progress",
    fact(fact) {
      if (fact.kind === "notice") told.add(fact.request.id);
      if (fact.kind === "damage") damaged.add(fact.run);
      if ((fact.kind === "rest" && fact.view.status === "suspended") || fact.kind === "final")
        must(
          fact.view.pending.every(({ kind }) => kind !== "approval"),
          () => `${fact.run} is ${fact.view.status}, and still asks for an approval`,
        );
      if (fact.kind === "slow start")
        must(fact.status === "completed", () => `a run whose start was answered late is still ${fact.status}`);
      if (fact.kind !== "rest") return;
      const { id, status, reason, pending, children, wakeAt, parent, checkpoint } = fact.view;
      statuses.set(id, status);
      if (damaged.has(id) && ["completed", "failed", "cancelled"].includes(status)) return;
      const named = {
        waiting: pending.length > 0 || children.length > 0 || wakeAt !== undefined,
        uncertain: pending.length > 0 && reason !== undefined,
        blocked: reason !== undefined,
        suspended: true,
        // A child is made asleep, and only its parent wakes it.
        ready: checkpoint.seq === 1 && statuses.get(parent) === "blocked",
      }[status as string];
      must(named || fact.due, () => `${id} is ${status}, and neither goes on nor says what it waits for`);
      for (const request of pending) {
        must(fact.due || request.runId !== id || told.has(request.id), () => `nobody was told of ${request.id}`);
      }
    },
  };
}
