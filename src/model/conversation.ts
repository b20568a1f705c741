import type { LanguageModelV4CallOptions, LanguageModelV4Message, SharedV4Warning } from "@ai-sdk/provider";
import type { Attempted, Failure, ModelPlan, ModelReply } from "../core/machine/action.ts";
import type { Observation } from "../core/machine/program.ts";
import type { RunState } from "../core/state/run.ts";
import { exchangeCount } from "../core/state/transcript.ts";
import type { Layout, Setup } from "../journal/entry.ts";
import { clip, invariant } from "../util/errors.ts";
import type { Secrets } from "../util/secrets/secrets.ts";
import { failureIn, saidIn } from "./ending.ts";
import { failureOf, overflow } from "./failure.ts";
import { listSummarizedWrites } from "./finished-writes.ts";
import { type LiveReply, Prompt, roomForWrites, SHARES } from "./prompt.ts";
import { proposedCalls } from "./proposal.ts";
import { requestOf } from "./request.ts";
import { layoutOf, setupOf } from "./sent-prompt.ts";
import { withServerInstructions } from "./server-instructions.ts";
import type { ModelSettings } from "./settings.ts";
import { withLargerCap } from "./settings.ts";
import { fits, plus, type Size, sizeOf, textIn } from "./size.ts";
import { type Reply, readReply } from "./stream.ts";
import { tokenCount } from "./usage.ts";
import { ContextWindow, exchangesOverLimit, exchangesToSummarize } from "./window.ts";

type Prepared = {
  readonly options: LanguageModelV4CallOptions;
  readonly prompt: Prompt;
  readonly size: Size;
  readonly inputBound: number;
  readonly summarizing: boolean;
  readonly writes: string;
  readonly layout: Layout | undefined;
};

/** What goes before the task in each prompt. */
type Preamble = {
  readonly observation: Observation;
  readonly instructions: string;
  readonly setup: Setup;
  readonly system: LanguageModelV4Message[];
  readonly tools: LanguageModelV4CallOptions["tools"];
  readonly size: Size;
};

export type Answer = {
  readonly reply: ModelReply;
  readonly usage?: Reply["usage"];
  readonly warnings?: readonly SharedV4Warning[];
};

const ABOUT_REASONING = /signature|thinking|reasoning|encrypted|\b(rs|msg)_\w+'? not found/i;
/** The provider describes its own tools to the model, at a length that it does not tell. */
const PROVIDER_TOOL_BYTES = 4_000;
const UNSUPPORTED = /unsupported|not supported/i;
const ABOUT_FILES = /mime|image|\bpdf\b|document|\bfile|media.?type|audio|multimodal/i;

/** One worker's side of a run's exchange with its model. All that it knows beyond the journal may be lost. */
export class Conversation {
  /** The provider has run an undeclared tool in the last call. If that call is aborted, it answers at once. */
  providerRanTool = false;
  /** The provider is known to want no signature on the calls so far, so a prompt that is built afresh can end in results. */
  takesUnsigned = false;
  private readonly run: RunState;
  private readonly declared: ModelSettings;
  /** The declared settings, with the output limit doubled `doublings` times. */
  private settings: ModelSettings;
  private doublings = 0;
  private readonly window: ContextWindow;
  private readonly secrets: Secrets | undefined;
  private prompt: Prompt | undefined;
  /** What the prompt was built under. */
  private basis: Pick<RunState, "plan" | "summary" | "overflowBytes"> | undefined;
  private preamble: Preamble | undefined;
  private live: LiveReply | undefined;
  private prepared: Prepared | undefined;
  /** The tokens of the last call, prompt and reply, and the size of its prompt. */
  private measured: { readonly tokens: number; readonly bytes: number } | undefined;
  /** The provider has refused a file from the history before this index. */
  private filesFrom = 0;

  constructor(run: RunState, settings: ModelSettings, secrets?: Secrets, isFallback = false) {
    this.secrets = secrets;
    this.run = run;
    this.declared = this.settings = settings;
    this.window = new ContextWindow(run, settings, isFallback);
  }

  /** The history before the open turn, without reasoning. */
  history(): LanguageModelV4Message[] {
    const prompt = new Prompt(this.run, this.settings.dialect);
    prompt.catchUp(sizeOf(Infinity), undefined);
    return prompt.messages;
  }

  /** Builds the next call, which is a summary if the history no longer fits. It may first need the run's past. */
  prepare(observation: Observation): Attempted<ModelPlan> | "needs past" {
    this.makeRoomToThink();
    // The journal may never have heard of a call that was not made. Such a prompt has no reasoning to lose.
    if (this.prepared?.layout?.rebuilt || this.prepared?.layout?.reopened) this.prompt = undefined;
    const before = this.preamble;
    const preamble = before && isSame(before.observation, observation) ? before : this.preambleOf(observation);
    this.preamble = preamble;
    const { prompt, room, rebuilt } = this.catchUp(preamble);
    const hadReasoning = prompt.hasReasoning;
    const full = !fits(plus(prompt.size, sizeOf(prompt.reasoningBytes)), room);
    // Reasoning goes back only while each request extends the one before.
    if (full || preamble !== before) {
      prompt.dropReasoning();
      prompt.yieldToModel();
      this.measured = undefined;
    }
    const covered = full ? exchangesToSummarize(prompt, room) : exchangesOverLimit(this.run);
    const summarizing = covered > 0;
    if (prompt.lacksPast || (summarizing && this.run.transcript.pastFrom > 0)) {
      this.prompt = undefined;
      return "needs past";
    }
    if (summarizing) {
      prompt.askBefore(covered, summaryRequest(room));
      this.prompt = undefined;
      // The prompt no longer extends the one that was counted.
      this.measured = undefined;
    }

    const size = plus(plus(preamble.size, prompt.task), plus(prompt.size, sizeOf(prompt.reasoningBytes)));
    if (!summarizing && size.bytes >= (this.run.overflowBytes ?? Infinity)) {
      return { ok: false, reason: overflow("Nothing in it is left to summarise.") };
    }
    // What the provider has already counted need not be guessed at.
    const { measured } = this;
    const inputBound = Math.min(size.bytes, measured ? measured.tokens + size.bytes - measured.bytes : Infinity);
    const options = requestOf(this.settings, { ...preamble, messages: prompt.messages, summarizing });
    const writes = summarizing
      ? listSummarizedWrites(this.run, prompt.from + covered, roomForWrites(this.window.textSurelyIn(room)))
      : "";
    const layout = layoutOf(prompt, room, { rebuilt, reopened: hadReasoning && !prompt.hasReasoning });
    this.prepared = { options, prompt, size, inputBound, summarizing, writes, layout };
    const model = this.settings.agent.config.model.modelId.toWellFormed();
    const { instructions, setup } = preamble;
    const plan = { ...this.settings.worstCase(inputBound), model, instructions, setup, layout };
    return { ok: true, value: summarizing ? { ...plan, summarize: prompt.from + covered } : plan };
  }

  /** Makes the prepared call. It never rejects. */
  async call(abortSignal: AbortSignal, onText: (text: string) => void): Promise<Answer> {
    const { prepared, preamble, run, settings } = this;
    invariant(prepared && preamble, "a call is prepared before it is made");
    this.prepared = undefined;
    const { model } = settings.agent.config;
    const providerTools = preamble.tools?.filter((tool) => tool.type === "provider") ?? [];
    let reply: Reply;
    let accepted = false;
    this.providerRanTool = false;
    try {
      const { stream } = await model.doStream({ ...prepared.options, abortSignal });
      reply = await readReply(stream, run.limits, providerTools, abortSignal, {
        onOutput: () => {
          accepted = true;
        },
        onUndeclaredCall: () => {
          this.providerRanTool = true;
        },
        onText: prepared.summarizing ? undefined : onText,
      });
    } catch (thrown) {
      const failure = failureOf(thrown, accepted, prepared.size.bytes, this.secrets);
      return { reply: abortSignal.aborted ? failure : this.recover(failure, prepared.prompt) };
    }

    const { text, usage, warnings } = reply;
    const unseen = reply.reasoned || (settings.options.reasoning ?? "none") !== "none";
    const output = unseen ? settings.outputCap : Math.min(settings.outputCap, reply.bytes);
    const { tokens, usd } = settings.settle(usage, { input: prepared.inputBound, output });
    const by = clip(reply.model ?? model.modelId, 256);
    const said = saidIn(reply);
    const failure = failureIn(said, reply.rawFinish, prepared.summarizing, prepared.size.bytes);
    if (failure) return { usage, warnings, reply: { ...failure, spent: { tokens, usd } } };
    if (prepared.summarizing)
      return { usage, warnings, reply: { kind: "summary", model: by, text, tokens, usd, writes: prepared.writes } };
    const calls = await proposedCalls(reply, settings.agent.tools, preamble.observation.activeTools, run.limits).catch(
      (thrown) => failureOf(thrown, true, prepared.size.bytes, this.secrets),
    );
    if (!Array.isArray(calls)) return { usage, warnings, reply: { ...calls, spent: { tokens, usd } } };
    // A call that was given up on must leave nothing behind for the next.
    if (!abortSignal.aborted) this.remember(reply, prepared.size);
    const input = promptTokensOf(reply);
    const bytesPerToken = input && this.window.calibrate(prepared.size, input);
    const { finish, text: _text, ...rare } = { ...said, ...(bytesPerToken && { bytesPerToken }) };
    return {
      usage,
      warnings,
      reply: { calls, finish, kind: "proposal", model: by, text, tokens, ...(usd > 0 && { usd }), ...rare },
    };
  }

  /** The history cannot be edited, so a refusal of something in it would stand for ever. That thing is left out. */
  private recover(failure: Failure, prompt: Prompt): Failure {
    const { code, message } = failure.reason;
    const refusedType =
      code === "MODEL_REJECTED" && UNSUPPORTED.test(message) ? prompt.mediaTypeIn(message) : undefined;
    let remedy: string;
    if (prompt.hasReasoning && ABOUT_REASONING.test(message)) {
      // The provider's own words are not kept, as they may quote the reasoning.
      remedy = "The provider found fault with the reasoning that was sent back. The next call goes without it.";
    } else if (refusedType) {
      remedy = `${message} Files of that type are left out from now on.`;
    } else if (code === "MODEL_REJECTED" && prompt.hasFiles && ABOUT_FILES.test(message)) {
      remedy = `${message} The next call goes without the files of earlier messages and results.`;
      this.filesFrom = exchangeCount(this.run);
    } else return failure;
    this.prompt = undefined;
    return { ...failure, reason: { code, message: remedy }, retryable: true, refusedType };
  }

  /** Each reply that thinking starved doubles the limit for the rest of the run. A summary's lasts until one is made. */
  private makeRoomToThink(): void {
    const { starvedReplies, retry, failures } = this.run;
    const doublings = starvedReplies + (retry?.reason.code === "REPLY_CUT_OFF" ? failures : 0);
    if (doublings === this.doublings) return;
    this.doublings = doublings;
    this.settings = withLargerCap(this.declared, doublings);
    this.window.leaveRoomFor(this.settings);
  }

  private remember(reply: Reply, sent: Size): void {
    const { usage, parts, reasoned, reasoningBytes, extras, finish, rawFinish } = reply;
    const input = promptTokensOf(reply);
    const output = tokenCount(usage?.outputTokens?.total);
    this.measured = input && output !== undefined ? { tokens: input + output, bytes: sent.bytes } : undefined;
    // What is shown of reasoning may be a short summary or nothing, yet all of it counts when it goes back.
    const hidden = tokenCount(usage?.outputTokens?.reasoning) || (reasoned && output) || 0;
    const paused = finish === "other" && rawFinish === "pause_turn" && extras.providerCalls !== undefined;
    this.live = parts && {
      paused,
      turn: this.run.turn?.number ?? 0,
      parts,
      bytes: Math.max(reasoningBytes, 3 * hidden),
    };
  }

  private preambleOf(observation: Observation): Preamble {
    const { activeTools } = observation;
    const instructions = withServerInstructions(observation, this.settings.agent.tools);
    const own = this.settings.toolsFor(activeTools);
    const { providerTools } = this.settings.agent;
    const provided = providerTools.filter(({ name }) => !activeTools || activeTools.includes(name));
    const tools = [...own.tools, ...provided];
    const bytes = own.bytes + provided.length * PROVIDER_TOOL_BYTES;
    return {
      observation,
      instructions,
      setup: setupOf(this.run, this.settings.agent.config.model, activeTools, provided),
      system: instructions ? [{ role: "system", content: instructions }] : [],
      tools: tools.length > 0 ? tools : undefined,
      size: sizeOf(bytes + Buffer.byteLength(instructions) + 16),
    };
  }

  /** Brings the prompt up to the journal, afresh if what it was built under has changed. */
  private catchUp(preamble: Preamble): { readonly prompt: Prompt; readonly room: Size; readonly rebuilt: boolean } {
    const { run, basis } = this;
    const { plan, summary, overflowBytes } = run;
    const stands = basis?.plan === plan && basis.summary === summary && basis.overflowBytes === overflowBytes;
    const kept = stands ? this.prompt : undefined;
    const prompt = kept ?? new Prompt(run, this.settings.dialect, this.filesFrom);
    const room = this.window.roomBeside(plus(preamble.size, prompt.task));
    prompt.catchUp(room, kept && this.live);
    this.live = undefined;
    if (!kept) {
      if (!this.takesUnsigned) prompt.openFreshTurn();
      this.prompt = prompt;
      this.basis = { plan, summary, overflowBytes };
      this.measured = undefined;
    }
    prompt.yieldToModel();
    return { prompt, room, rebuilt: !kept };
  }
}

/** A provider that ran tools counts the prompt once for each of its own steps, which says nothing of its size. */
function promptTokensOf({ usage, extras }: Reply): number | undefined {
  return extras.providerCalls ? undefined : tokenCount(usage?.inputTokens?.total);
}

function isSame(a: Observation, b: Observation): boolean {
  return a === b || (a.instructions === b.instructions && a.activeTools?.join() === b.activeTools?.join());
}

/** A summary outlasts a replan, so it must hold no plan. */
function summaryRequest(room: Size): string {
  const words = Math.max(50, Math.min(1_000, Math.floor((SHARES.summary * textIn(room)) / 8)));
  return (
    `Summarise the conversation so far in at most ${words} words, for your own use in going on with the task. ` +
    "Keep what the user asked for and what is known, with exact names, ids and amounts. " +
    "Give no plans, intentions or next steps. Call no tool."
  );
}
