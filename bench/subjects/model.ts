import type { LanguageModelV4, LanguageModelV4Prompt, LanguageModelV4StreamPart } from "@ai-sdk/provider";
import { type Job, reply } from "../workload.ts";

const USAGE = {
  inputTokens: { total: 300, noCache: 300, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 50, text: 50, reasoning: 0 },
};

type Options = {
  /** Holds a call open. */
  readonly wait?: (turn: number) => Promise<unknown> | undefined;
  readonly inputOf?: (call: object) => object;
};

/** The task is the number of turns. */
export function instantModel(job: Job, { wait, inputOf = (call) => call }: Options = {}): LanguageModelV4 {
  return {
    specificationVersion: "v4",
    provider: "bench",
    modelId: "instant",
    supportedUrls: {},
    doGenerate: () => Promise.reject(new Error("This model only streams.")),
    async doStream({ prompt }) {
      const turn = Math.floor((prompt.length - 1) / 2);
      const { text, call } = reply(job, turn, turnsOf(prompt));
      if (wait) await wait(turn);
      const stream = new ReadableStream<LanguageModelV4StreamPart>({
        start(controller) {
          controller.enqueue({ type: "text-delta", id: "0", delta: text });
          if (call)
            controller.enqueue({
              type: "tool-call",
              toolCallId: `call_${turn}`,
              toolName: "record",
              input: JSON.stringify(inputOf(call)),
            });
          controller.enqueue({
            type: "finish",
            finishReason: { unified: call ? "tool-calls" : "stop", raw: "end" },
            usage: USAGE,
          });
          controller.close();
        },
      });
      return { stream };
    },
  };
}

function turnsOf([task]: LanguageModelV4Prompt): number {
  return task?.role === "user" && task.content[0]?.type === "text" ? Number(task.content[0].text) : 0;
}
