import { must, type Rule } from "./books.ts";

/** An answer counts only for what its author was shown, and one that does not count uses up nobody's answer. */
export function boundAnswers(): Rule {
  return {
    name: "Forgery",
    fact(fact) {
      if (fact.kind !== "replayed answer") return;
      must(!fact.believed, () => `a replayed ${fact.answer} was believed of another call`);
      must(fact.answerable, () => `a replayed ${fact.answer} left its request unanswerable`);
    },
  };
}

/** A write that was made with no tenant may have been for any of them, so none repeats it unasked. */
export function untenantedWrites(): Rule {
  return {
    name: "P1",
    fact(fact) {
      if (fact.kind !== "first tenant") return;
      must(fact.sent === 1, () => "a tenant repeated unasked the write of a run with no tenant");
      must(fact.concerns.includes("untenanted"), () => "nobody was told of the write of a run with no tenant");
    },
  };
}

/** A worker fills its slots and no more, highest priority first. Runs that it claims together begin in any order. */
export function orderlyQueues(): Rule {
  return {
    name: "Queue",
    fact(fact) {
      if (fact.kind !== "queue") return;
      const { concurrency, mostBusy, begun } = fact;
      must(mostBusy === concurrency, () => `a worker with ${concurrency} slots drove ${mostBusy} runs at once`);
      for (const [at, priority] of begun.entries()) {
        const passed = begun.slice(at).filter((later) => later > priority);
        must(passed.length < concurrency, () => `priority ${priority} went before ${passed.join(", ")}`);
      }
    },
  };
}

/** A child or a read that the run's journal does not name would be taken for another, or be waited for for ever. */
export function noStrayWork(): Rule {
  return {
    name: "P4",
    fact(fact) {
      if (fact.kind === "lost read")
        must(fact.outputs.join() === "kept", () => `a read was given the result of a lost one: ${fact.outputs}`);
      if (fact.kind !== "failed over") return;
      const runs = fact.runs.join(", ");
      must(runs === "Go. completed, kept completed", () => `a failover left a child of the lost history: ${runs}`);
    },
  };
}

export function harmlessSurvivors(): Rule {
  return {
    name: "P1",
    fact(fact) {
      if (fact.kind === "repaired")
        must(fact.paid === 1, () => `a payment was made ${fact.paid} times as its quarantined run was repaired`);
      if (fact.kind === "looked")
        must(fact.paid === 1, () => `an ${fact.at} request had a person look before a lost payment had landed`);
      if (fact.kind !== "survived") return;
      must(fact.paid === 1, () => `a payment was made ${fact.paid} times after a failover lost one ${fact.lost}`);
    },
  };
}

export function voidedRequests(): Rule {
  return {
    name: "P2",
    fact(fact) {
      if (fact.kind === "lost request")
        must(fact.paid === 0, () => "the approval of a lost request let another call go");
      if (fact.kind === "said no") {
        const { paid, allowed, how } = fact;
        const heeded = paid.every((amount, at) => amount === allowed[at]);
        must(heeded, () => `${paid.join(" and ")} was paid unasked after a person said no (${how})`);
      }
      if (fact.kind !== "held edit") return;
      must(fact.paid === 0, () => "a call that was edited for a tool's old version was paid under the new");
      must(fact.asked.length === 1, () => "nobody was asked about a held call under its tool's new version");
    },
  };
}
