import type { RunState } from "../core/state/run.ts";
import { promptStart } from "../core/state/transcript.ts";
import { roughSize } from "../util/json.ts";
import { type Prompt, SHARES } from "./prompt.ts";
import type { ModelSettings } from "./settings.ts";
import { fits, plus, type Size, times } from "./size.ts";

/** The guess, until the provider has counted a prompt. */
const BYTES_PER_TOKEN = 3;
/** A count that differs by less than this share is not worth storing. */
const DRIFT = 0.05;

/** How much history a model takes, going by the agent's `contextWindow` and by the prompts that it has refused. */
export class ContextWindow {
  private readonly run: RunState;
  private readonly isFallback: boolean;
  /** A fallback's own count. The one in the journal is that of the run's model, which splits text differently. */
  private ownCount: number | undefined;
  private inputTokens = Infinity;

  constructor(run: RunState, settings: ModelSettings, isFallback: boolean) {
    this.run = run;
    this.isFallback = isFallback;
    this.leaveRoomFor(settings);
  }

  private get bytesPerToken(): number {
    return (this.isFallback ? this.ownCount : this.run.bytesPerToken) ?? BYTES_PER_TOKEN;
  }

  /** Sets aside what a reply may take. */
  leaveRoomFor({ agent, outputCap }: ModelSettings): void {
    const { contextWindow = Infinity } = agent.config;
    this.inputTokens = Math.max(contextWindow - outputCap, contextWindow / 2);
  }

  /** Takes the provider's count of a prompt. Gives the bytes per token for the journal, if that is news to it. */
  calibrate(prompt: Size, tokens: number): number | undefined {
    const counted = Math.min(5, Math.max(1, Math.floor((100 * prompt.weight) / tokens) / 100));
    if (this.inputTokens === Infinity || Math.abs(counted / this.bytesPerToken - 1) <= DRIFT) return undefined;
    if (!this.isFallback) return counted;
    this.ownCount = counted;
    return undefined;
  }

  /** The text of a room that still fits when a change of model brings back the guess. */
  textSurelyIn({ bytes, weight }: Size): number {
    return Math.min(bytes, weight * Math.min(1, BYTES_PER_TOKEN / this.bytesPerToken));
  }

  /** How large the history may grow beside what no summary can shrink: the instructions, the tools and the task. */
  roomBeside(fixed: Size): Size {
    const { overflowBytes, retry, failures } = this.run;
    const whole = 0.85 * this.inputTokens * this.bytesPerToken;
    // A refusal does not say by how much, and there are only a few attempts in which to find out.
    const caution = retry?.reason.code === "CONTEXT_OVERFLOW" ? 3 ** Math.max(0, failures - 1) : 1;
    return {
      bytes: Math.floor(Math.max(0, (0.8 * ((overflowBytes ?? Infinity) - fixed.bytes)) / caution)),
      weight: Math.floor(Math.max(whole - fixed.weight, whole / 5)),
    };
  }
}

/** How many exchanges to summarise: all but the latest few, or as many as one call can read. */
export function exchangesToSummarize({ starts, size }: Prompt, room: Size): number {
  const recent = starts.findIndex((start) => fits(size, plus(start.size, times(room, SHARES.recent))));
  const readable = starts.findLastIndex((start) => fits(start.size, room));
  return Math.min(recent < 0 ? starts.length - 1 : recent, Math.max(1, readable));
}

/** A run holds whole results, however little of them the model is shown. So its own limit can call for a summary too. */
export function exchangesOverLimit(run: RunState): number {
  const { transcript, limits } = run;
  if (transcript.bytes <= limits.historyBytes) return 0;
  const exchanges = transcript.exchanges.slice(promptStart(run) - transcript.from);
  let from = exchanges.length - 1;
  for (let kept = roughSize(exchanges[from]); from > 0; from--) {
    kept += roughSize(exchanges[from - 1]);
    if (kept > limits.historyBytes / 4) break;
  }
  return from;
}
