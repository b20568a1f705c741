// What forks are held to. The history has only a fork's start and its own commits, so nothing here rests on the copy.
import { isDeepStrictEqual } from "node:util";
import type { EntryOf } from "../../../src/journal/entry.ts";
import type { Fact } from "../history.ts";
import { must, type Rule } from "./books.ts";
import { usageAddsUp } from "./usage.ts";

type Member = {
  readonly started: EntryOf<"started">;
  readonly top: string;
  /** For a sub-agent: the turn of its top run that it works for. */
  readonly topTurn?: number;
  /** One for each turn, those that a fork took over included. It is empty if an interrupt came first. */
  readonly replies: string[];
  /** The concerns of each request that this very run has made, and the requests that people have approved in it. */
  readonly asked: Map<string, readonly string[]>;
  readonly approved: Set<string>;
  /** When its model was last asked. */
  askedAt: number;
  awaitsReply: boolean;
  ended: boolean;
};

/** `shown` are the concerns that its approver saw. Times are positions in the history. */
type Grant = { top: string; turn: number; at: number; plannedAt: number; shown: readonly string[] | undefined };

class Family {
  readonly members = new Map<string, Member>();
  readonly grants = new Map<string, Grant>();
  restored = false;
  private at = 0;

  take(fact: Fact) {
    this.at++;
    this.restored ||= fact.kind === "store restored";
    if (fact.kind !== "commit") return;
    for (const entry of fact.commit.entries) {
      if (entry.kind === "started") this.start(entry);
      const member = this.members.get(fact.run) as Member;
      const { top, topTurn, replies, asked, approved } = member;
      if (entry.kind === "request") member.askedAt = this.at;
      if (entry.kind === "proposal") replies.push(entry.text);
      if (entry.kind === "paused" && member.awaitsReply) replies.push("");
      if (["request", "proposal", "paused"].includes(entry.kind)) member.awaitsReply = entry.kind === "request";
      if (entry.kind === "transition") member.ended = entry.next === "complete" || entry.next === "fail";
      if (entry.kind === "cancelled") member.ended = true;
      if (entry.kind === "asked") asked.set(entry.pending, entry.concerns?.map(({ kind }) => kind) ?? []);
      if (entry.kind === "answered" && entry.approved) approved.add(entry.pending);
      if (entry.kind !== "intent") continue;
      const shown = approved.has(entry.approval) ? asked.get(entry.approval) : undefined;
      const turn = topTurn ?? replies.length;
      this.grants.set(entry.grant, { top, turn, at: this.at, plannedAt: member.askedAt, shown });
    }
  }

  /** Each run that it descends from, and the first turn of that run which it does not share. */
  *originalsOf(top: string) {
    let from = Infinity;
    for (let fork = this.forkOf(top); fork; fork = this.forkOf(fork.of)) {
      from = Math.min(from, fork.turn);
      yield { of: fork.of, from };
    }
  }

  private forkOf(run: string) {
    return this.members.get(run)?.started.fork;
  }

  private start(started: EntryOf<"started">) {
    const { id, fork, parent } = started;
    this.members.set(id, {
      ...{ started, top: parent?.id ?? id, topTurn: parent && this.members.get(parent.id)?.replies.length },
      replies: fork ? (this.members.get(fork.of) as Member).replies.slice(0, fork.turn - 1) : [],
      ...{ asked: new Map(), approved: new Set(), askedAt: 0, awaitsReply: false, ended: false },
    });
  }
}

function familyRule(name: string, check: (fact: Fact, family: Family) => void): Rule {
  const family = new Family();
  return {
    name,
    fact(fact) {
      family.take(fact);
      check(fact, family);
    },
  };
}

/** No deed is done again in the family, unless a person who was warned has approved. */
function noRepeats(): Rule {
  const done = new Map<string, string>();
  return familyRule("P1", (fact, family) => {
    if (fact.kind === "lost act") done.set(fact.deed, fact.run);
    if (fact.kind !== "act") return;
    const warned = family.grants
      .get(fact.grant)
      ?.shown?.some((kind) => ["repeat", "unsettled", "restored"].includes(kind));
    must(!done.has(fact.deed) || warned, () => `${fact.run} did ${fact.deed} unasked, after ${done.get(fact.deed)}`);
    done.set(fact.deed, fact.run);
  });
}

/** A fork cannot know of a write that a live original sets out on while the fork is granting its own. */
function noRewording(): Rule {
  const writes: (Grant & { tool: string })[] = [];
  return familyRule("Forks", (fact, family) => {
    if (fact.kind !== "act") return;
    const grant = family.grants.get(fact.grant) as Grant;
    // Its ledger cannot say what the original wrote in the history that was lost.
    const unsure = family.restored && family.members.get(grant.top)?.started.fork;
    must(!unsure || grant.shown?.includes("restored"), () => `${fact.run} used ${fact.tool} unasked, after a restore`);
    for (const { of, from } of family.originalsOf(grant.top)) {
      const used = writes.some(
        ({ top, turn, tool, at }) => top === of && turn >= from && tool === fact.tool && at < grant.plannedAt,
      );
      must(!used || grant.shown?.includes("forked"), () => `${fact.run} used ${fact.tool} unasked, as ${of} had`);
    }
    writes.push({ ...grant, tool: fact.tool });
  });
}

/** A payment needs an approval given in its own run, and no answer to one run's request fits another's. */
function ownApprovals(): Rule {
  const askers = new Map<string, string>();
  return familyRule("P2", (fact, family) => {
    if (fact.kind === "act" && fact.tool === "pay")
      must(family.grants.get(fact.grant)?.shown, () => `${fact.run} paid without an approval of its own`);
    if (fact.kind !== "commit") return;
    for (const entry of fact.commit.entries) {
      if (entry.kind !== "asked") continue;
      const first = askers.get(entry.pending) ?? fact.run;
      must(first === fact.run, () => `an approval of ${entry.pending} in ${first} would do for ${fact.run} too`);
      askers.set(entry.pending, first);
    }
  });
}

/** A fork goes only when it is itself deleted or pruned. Until then it verifies, and shows the turns that it took over. */
function staysWhole(): Rule {
  const doomed = new Set<string>();
  return familyRule("P4", (fact, { members }) => {
    if (fact.kind === "erasing") doomed.add(fact.run);
    if (fact.kind !== "deleted" && fact.kind !== "left alone") return;
    const { top, ended, replies } = members.get(fact.run) as Member;
    if (fact.kind === "deleted") return must(ended || doomed.has(top), () => `${fact.run} went with another run`);
    must(fact.verified, () => `${fact.run} does not verify`);
    must(
      isDeepStrictEqual(fact.replies, replies.filter(Boolean)),
      () => `${fact.run} shows ${fact.replies}, and not ${replies}`,
    );
  });
}

/** The store's usage is what the runs' own commits add up to. */
function countedOnce(): Rule {
  const usage = usageAddsUp();
  return familyRule(usage.name, (fact, { members }) => {
    usage.fact(fact);
    if (fact.kind === "commit")
      for (const entry of fact.commit.entries) usage.entry(entry, members.get(fact.run), fact);
  });
}

/** Once a fork that replaces a run has asked its model, that run sets out on no write. */
function oneAnswers(): Rule {
  const successors = new Map<string, string>();
  return familyRule("Forks", (fact, { members }) => {
    if (fact.kind !== "commit") return;
    const { fork } = (members.get(fact.run) as Member).started;
    for (const { kind } of fact.commit.entries) {
      if (kind === "request" && fork?.replaces) successors.set(fork.of, fact.run);
      const successor = successors.get(fact.run);
      must(!successor || kind !== "intent", () => `${fact.run} went on writing, though ${successor} had replaced it`);
    }
  });
}

export const FORK_RULES = [oneAnswers, noRepeats, noRewording, ownApprovals, staysWhole, countedOnce];
