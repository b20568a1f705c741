import type { BacktestReport, Pending, Run } from "../../src/index.ts";
import type { Commit } from "../../src/journal/commit.ts";
import type { Item } from "../../src/journal/inbox.ts";
import type { NewSnapshot } from "../../src/stores/store.ts";
import type { UsageGroup } from "../../src/stores/usage.ts";
import type { FanOutHappening } from "./fan-out/agent.ts";
import type { ForkHappening } from "./forks/agent.ts";
import type { JobHappening } from "./jobs/terms.ts";
import type { Planted, Release, Setting } from "./releases.ts";
import type { ScheduleHappening } from "./schedules.ts";
import type { TenantHappening } from "./tenants/terms.ts";

/** Where code ran. A console has no release. */
export type Origin = { readonly name: string; readonly release: Release | undefined };

/** A call as the model meant it. Calls with the same `op` mean the same. */
export type Meant = { readonly tool: string; readonly op: string; readonly cents: number };

/** What the store and the outside world saw. It is all that the checker is given. */
export type Happening =
  /** `due` is the run's agent, if a worker took the run because it was due. */
  | { kind: "claim"; run: string; epoch: number; by: Origin; due?: string; explicit?: boolean }
  | { kind: "renewed"; run: string }
  /** `byDead`: its process died while the release was on its way. */
  | { kind: "released"; run: string; status: string; code: string | undefined; byDead?: boolean }
  /** The first fault that strikes a process, or one of its calls to the store. */
  | { kind: "troubled"; by: Origin }
  /** `commit` has its shared texts in place. */
  | {
      kind: "commit";
      run: string;
      epoch: number;
      by: Origin;
      text: string;
      commit: Commit;
      snapshot?: NewSnapshot;
      /** When a request with this commit was held up on its way, and its sender was told that it had failed. */
      heldUpAt?: number;
    }
  /** Follows a commit that was stored while the run's inbox had items that its holder had not read. */
  | { kind: "left unread"; run: string; commit: Commit; items: readonly Item[] }
  | { kind: "post"; run: string; item: string }
  | { kind: "consumed"; run: string; through: number }
  | { kind: "damage"; run: string; how: string; seq?: number; item?: number }
  | { kind: "copy harmed"; run: string }
  | { kind: "verified"; run: string; code: string | undefined }
  | { kind: "restored"; run: string }
  | { kind: "backup" | "store restored" }
  | { kind: "deleted"; run: string }
  | { kind: "fatal load"; run: string }
  | { kind: "fatal call"; task: string }
  | { kind: "announced"; by: Origin; agent: string; revision: string; policy: string; began: number; ttlMs: number }
  /** The store's answer has told a process of a worker with a newer revision. */
  | { kind: "replaced"; by: Origin; agent: string }
  | { kind: "ruling"; task: string; by: Origin; op: string; setting: Setting }
  | { kind: "asked to wait"; task: string; by: Origin; waitMs: number }
  /** Only in a process that no fault has struck, and that has no deadline. */
  | { kind: "attempt ended"; run: string; tool: string; tookMs: number; timeoutMs: number; aborted: boolean }
  | { kind: "stage"; task: string; by: Origin; stage: string; stateVersion?: number; paid?: object[] }
  | { kind: "choice"; call: Meant }
  | { kind: "facts"; run: string; by: Origin; ops: string[]; limit: number }
  | { kind: "base"; run: string; by: Origin; base: string }
  | {
      kind: "model";
      task: string;
      by: Origin;
      tokens: number;
      usd: number;
      prompt: string;
      summary: boolean;
      offered: string[];
      calls: Meant[];
    }
  /** `n` numbers the dispatches. A `slow` one is held up inside its process, which awaits it until its effect. */
  | { kind: "dispatch"; n: number; run: string; by: Origin; tool: string; input: unknown; key: string; grant: string }
  | { kind: "slow"; n: number }
  | { kind: "ledger asked"; key: string; by: Origin }
  /** A worker with a deadline has dispatched a write. */
  | { kind: "timed write"; run: string; leftMs: number; needsMs: number }
  /** With `replayed`, the receiver knew the key, and did nothing. */
  | ({ kind: "effect"; n: number; run: string; by: Origin; key: string; deed: string; replayed: boolean } & Meant)
  | { kind: "notice"; run: string; request: Pending }
  | { kind: "onEnded" | "onBlocked"; run: string; status: string; code: string | undefined }
  /** A person set out to wake a run, or to approve what they were shown. The four after these were acknowledged. */
  | { kind: "waking"; run: string }
  | { kind: "approving"; run: string; shown: Pending }
  | { kind: "rejected"; run: string; pending: string }
  | { kind: "cancelled"; run: string }
  | { kind: "interrupted"; run: string }
  | { kind: "sent"; run: string; id: string }
  /** Nothing is due, and nobody holds the run. */
  | { kind: "rest"; run: string; view: Run; due: boolean }
  | { kind: "final"; run: string; view: Run; commits: readonly string[] }
  | { kind: "usage"; groups: readonly UsageGroup[] }
  /** `touched` names what it called beside the store's reads and the stages. */
  | { kind: "backtest"; release: Release; planted: Planted | undefined; report: BacktestReport; touched: string[] }
  /** A run of an encrypted store. `how` says what was forged in it, and `code` what `verify` made of it. */
  | { kind: "sealed run"; how: string | undefined; code: string | undefined; paid: boolean }
  | { kind: "replayed answer"; answer: string; believed: boolean; answerable: boolean }
  /** How often a write was sent, once a run with no tenant and then a tenant's had proposed it. */
  | { kind: "first tenant"; sent: number; concerns: readonly string[] }
  | { kind: "failed over"; runs: readonly string[] }
  /** The most calls that one worker had under way, and the priorities of its runs in the order of their calls. */
  | { kind: "survived"; lost: "claim" | "attempt" | "charge" | "retry"; paid: number }
  | { kind: "lost request"; paid: number }
  | { kind: "lost read"; outputs: readonly unknown[] }
  | { kind: "held edit"; paid: number; asked: readonly unknown[] }
  | { kind: "said no"; how: string; allowed: readonly number[]; paid: readonly number[] }
  | { kind: "block came back"; code: string | undefined; told: readonly (string | undefined)[] }
  | { kind: "repaired"; paid: number }
  | { kind: "looked"; at: string; paid: number }
  | { kind: "slow start"; status: string }
  | { kind: "queue"; concurrency: number; mostBusy: number; begun: readonly number[] }
  | TenantHappening
  | FanOutHappening
  | ScheduleHappening
  | JobHappening
  | ForkHappening
  | { kind: "note"; text: string };

export type Fact = Happening & { readonly time: number };

export function describe(fact: Fact): string {
  return `${(fact.time / 1000).toFixed(3).padStart(8)}  ${words(fact)}`;
}

function words(fact: Fact): string {
  switch (fact.kind) {
    case "note":
      return fact.text;
    case "commit": {
      const entries = fact.commit.entries.map(entryInWords).join(", ");
      return `${fact.by.name} commits ${fact.run} #${fact.commit.seq} at epoch ${fact.epoch}: ${entries}`;
    }
    case "post":
      return `inbox of ${fact.run}: ${fact.item.slice(0, 160)}`;
    case "model": {
      const calls = fact.calls.map(({ tool, op, cents }) => `${tool}(${op}, ${cents})`).join(" ");
      return `${fact.by.name} calls the model for ${fact.task}, billed ${fact.tokens} ${fact.summary ? "summary" : calls}`;
    }
    case "notice":
      return `people are told of ${fact.request.id} of ${fact.run}`;
    case "approving":
      return `a person approves ${fact.shown.id} of ${fact.run}: ${JSON.stringify(fact.shown.input)}`;
    case "rest":
    case "final": {
      const { status, reason, pending } = fact.view;
      const waits = pending.map(({ id, kind }) => `${kind} ${id}`).join(", ");
      return `${fact.kind}: ${fact.run} is ${status} ${reason?.code ?? ""} ${waits}`;
    }
    default: {
      const { kind, time: _time, by, ...rest } = fact as Fact & { by?: Origin };
      return `${by ? `${by.name} ` : ""}${kind} ${JSON.stringify(rest)}`;
    }
  }
}

function entryInWords(entry: Commit["entries"][number]): string {
  const { kind, ...fields } = entry as Record<string, unknown>;
  const keys = [
    "call",
    "tool",
    "stage",
    "next",
    "stages",
    "required",
    "pending",
    "approved",
    "source",
    "code",
    "cause",
    "idempotencyKey",
    "concerns",
  ];
  const code = (fields.refused ?? fields.failure ?? fields.reason) as { code?: string } | undefined;
  const parts = [...keys.map((key) => fields[key]), code?.code, fields.error && "error"].filter((part) => part != null);
  const shown = parts.map((part) => (typeof part === "object" ? JSON.stringify(part).replaceAll('"', "") : part));
  return shown.length > 0 ? `${kind}(${shown.join(" ")})` : String(kind);
}
