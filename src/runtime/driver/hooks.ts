import type { CompiledAgent } from "../../agent/compile.ts";
import { configured } from "../../agent/configure.ts";
import { asksToDefer } from "../../agent/later.ts";
import { withFallback } from "../../agent/models.ts";
import { messageIssueIn, rereadCall, rereadTask } from "../../agent/reread.ts";
import { thaw } from "../../agent/schema.ts";
import { callFor } from "../../agent/stages.ts";
import type { ActionOf, Attempted, Gives, Reading } from "../../core/machine/action.ts";
import type { Call } from "../../core/state/call.ts";
import { asPolicySees, countsForPolicy } from "../../core/state/call.ts";
import { boundsOf } from "../../core/state/limits.ts";
import { callId, openCalls, type RunState } from "../../core/state/run.ts";
import { storable } from "../../journal/redact.ts";
import { Conversation } from "../../model/conversation.ts";
import { settingsOf } from "../../model/settings.ts";
import type { Clock } from "../../util/clock.ts";
import type { ErrorCode } from "../../util/codes.ts";
import type { Reason } from "../../util/errors.ts";
import { messageOf, sentence } from "../../util/errors.ts";
import { type Json, toJson } from "../../util/json.ts";
import { Secrets } from "../../util/secrets/secrets.ts";
import { withTimeout } from "../../util/timeout.ts";
import { resultOf } from "./results.ts";

/** An agent's async functions that read the outside world and change nothing, for one run. */
export class Hooks {
  conversation: Conversation;
  fallback: number | undefined;
  readonly secrets: Secrets = new Secrets(() => this.context);
  /** As `configure` has varied it, once that has run. */
  agent: CompiledAgent;
  private readonly run: RunState;
  private readonly clock: Clock;
  private built: { readonly context: unknown; readonly task: Json } | undefined;
  private reading: Promise<Reading> | undefined;

  constructor(agent: CompiledAgent, run: RunState, clock: Clock) {
    this.agent = agent;
    this.run = run;
    this.clock = clock;
    this.conversation = this.converse();
  }

  /** Another model starts from the journal, since it can use nothing that the last one left in memory. */
  turnTo(fallback: number | undefined): Conversation {
    if (fallback !== this.fallback) {
      this.fallback = fallback;
      this.conversation = this.converse();
    }
    return this.conversation;
  }

  /** What `loadContext` gave. */
  get context(): unknown {
    return this.built?.context;
  }

  async loadContext(): Promise<Attempted<null>> {
    if (!this.built) {
      const { labels, id: runId, tenant = null } = this.run.started;
      const loaded = await this.bounded("CONTEXT_FAILED", "context", async (signal) => {
        // `reconcile` can run before a decision has updated `run.task`, so the task is parsed here.
        const reading = await this.task();
        if (reading.issue !== undefined) throw new Error(`the task does not fit taskSchema: ${reading.issue}`);
        const task = reading.value;
        return { task, context: await this.agent.config.context?.({ task, runId, tenant, labels, signal }) };
      });
      if (!loaded.ok) return loaded;
      this.built = loaded.value;
    }
    return { ok: true, value: null };
  }

  /** Gives why it failed, if it did. */
  async configure(): Promise<Reason | undefined> {
    const { agent, run } = this;
    const { configure } = agent.config;
    if (!configure) return undefined;
    const made = await this.withContext("CONFIGURE_FAILED", "configure", async (input) =>
      configured(agent, await configure({ ...input, task: this.built?.task, tenant: run.started.tenant ?? null })),
    );
    if (!made.ok) return made.reason;
    this.agent = made.value;
    this.conversation = this.converse();
    return undefined;
  }

  reread(): Promise<Gives<"reread">> {
    const { agent, run } = this;
    return this.bounded("SCHEMA_TIMEOUT", "A schema", async () => {
      const calls = new Map<number, Reading>();
      for (const call of openCalls(run)) {
        const reading = await rereadCall(agent, run, call);
        if (reading) calls.set(call.index, reading);
      }
      return { task: await this.task(), calls, messageIssue: await messageIssueIn(agent, run) };
    });
  }

  parse(name: string, input: Json): Promise<Gives<"parse">> {
    const tool = this.agent.tools.get(name);
    return this.bounded("SCHEMA_TIMEOUT", "A schema", async (): Promise<Reading> => {
      const parsed = (await tool?.parseInput(input)) ?? { issue: "the tool is gone" };
      if (parsed.issue !== undefined) return { ...parsed, issue: this.secrets.redact(parsed.issue).toWellFormed() };
      const json = toJson(parsed.value, boundsOf(this.run.limits, "argumentBytes", tool?.limits));
      return json.ok ? { value: json.value } : { issue: json.problem, ...(!json.oversized && { faulty: true }) };
    });
  }

  base(): Promise<Gives<"base">> {
    return this.withContext("BASE_UNREADABLE", "base", async (input) => {
      const base: unknown = await this.agent.config.base?.({ ...input, task: this.built?.task });
      if (typeof base === "string" && base.length <= 4_096) return this.secrets.redact(base).toWellFormed();
      throw new Error("it must give a string of at most 4,096 characters");
    });
  }

  facts(calls: readonly Call[]): Promise<Gives<"facts">> {
    const { run, agent } = this;
    const load = agent.config.policy?.load;
    return this.withContext("FACTS_UNAVAILABLE", load ? "policy.load" : "needsApproval", async (input) => {
      // Not only those being authorized: the others reach `authorize` in `earlier`. An edit on trial stands in for its call.
      const inTurn = run.turn?.calls.filter(countsForPolicy) ?? [];
      const counted = inTurn.map((call) => calls.find(({ index }) => index === call.index) ?? call);
      const proposed = Object.freeze(counted.map((call) => callFor(agent.tools, asPolicySees(call)))) as never;
      const loaded = await load?.({ ...input, task: run.task, calls: proposed });
      const bounds = boundsOf(run.limits, "stateBytes");
      const facts = storable(toJson(loaded, bounds), bounds, this.secrets);
      if (!facts.ok) throw new Error(`its facts cannot be stored: ${facts.problem}`);
      const gated: number[] = [];
      for (const call of calls) {
        const about = {
          ...input,
          idempotencyKey: callId(run, call),
          messages: () => this.conversation.history(),
        };
        const tool = agent.tools.get(call.tool);
        if (await tool?.needsApproval?.((await tool.revive?.(call)) ?? thaw(call.input), about)) gated.push(call.index);
      }
      return { facts: facts.value, gated };
    });
  }

  reconcile({ call, idempotencyKey }: ActionOf<"reconcile">): Promise<Gives<"reconcile">> {
    const tool = this.agent.tools.get(call.tool);
    return this.withContext("LEDGER_UNAVAILABLE", `reconcile of ${call.tool}`, async (input) => {
      // If today's schema parses the input differently, the ledger would look for the wrong call and say "no".
      const reading = await rereadCall(this.agent, this.run, call);
      if (reading && reading.issue === undefined) throw new Error("today's inputSchema reads the input differently");
      const answer = await tool?.reconcile?.(thaw(call.input), {
        ...input,
        idempotencyKey,
      });
      if (asksToDefer(answer)) return { kind: "deferred", timeoutMs: answer.timeoutMs } as const;
      if (answer?.happened === true) return resultOf(this.run, call, tool, answer.output, this.secrets);
      // Nothing less than a plain "no" may lead to a second attempt.
      if (answer?.happened === false) return "absent";
      throw new Error("it must give { happened: true, output } or { happened: false }");
    });
  }

  private converse(): Conversation {
    const settings = settingsOf(withFallback(this.agent, this.fallback));
    return new Conversation(this.run, settings, this.secrets, this.fallback !== undefined);
  }

  /** Read once, so that a new field's random default is the same for the hooks and the stages. */
  private task(): Promise<Reading> {
    this.reading ??= rereadTask(this.agent, this.run);
    return this.reading;
  }

  private async withContext<T>(
    code: ErrorCode,
    name: string,
    work: (input: { context: unknown; runId: string; tenant: string | null; signal: AbortSignal }) => Promise<T>,
  ): Promise<Attempted<T>> {
    const { id: runId, tenant = null } = this.run.started;
    const loaded = await this.loadContext();
    return loaded.ok
      ? this.bounded(code, name, (signal) => work({ context: this.context, runId, tenant, signal }))
      : loaded;
  }

  private async bounded<T>(
    code: ErrorCode,
    name: string,
    work: (signal: AbortSignal) => T | PromiseLike<T>,
  ): Promise<Attempted<T>> {
    const { hookMs } = this.run.limits;
    const began = this.clock.monotonic();
    const ended = await withTimeout(this.clock, hookMs, work).ended;
    if (ended.how === "returned") return { ok: true, value: ended.value };
    // Near a worker's deadline, its clock's timers fire early.
    if (ended.how === "abandoned" && this.clock.monotonic() - began < 0.9 * hookMs) {
      const message = `${name} had not ended by its worker's deadline. A worker tries again by itself.`;
      return { ok: false, reason: { code, message } };
    }
    const cause =
      ended.how === "threw"
        ? `failed: ${messageOf(ended.thrown, this.secrets)}`
        : `took over limits.hookMs (${hookMs} ms)`;
    return {
      ok: false,
      reason: {
        code,
        message: `${name} ${sentence(cause)} A worker tries again by itself; or fix it and resume.`,
        ...(ended.how !== "threw" && { raise: { limit: "hookMs" } }),
      },
    };
  }
}
