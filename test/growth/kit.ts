import { ask, defineAgent } from "keelson";
import { scriptedModel } from "keelson/testing";
import { tool, wrapped } from "../runtime/kit.ts";

export const isSummary = ({ prompt }) => JSON.stringify(prompt.at(-1)).includes("Summarise the conversation");

/**
 * A chat whose model does as each message says: a message is a JSON list of `[tool, input]`. It keeps every prompt
 * that it is sent and every write that it makes.
 */
export function obedientChat(config = {}) {
  const [prompts, made] = [[], []];
  const write = (name) => (input) => {
    made.push([name, input]);
    return { receipt: made.length, note: "n".repeat(input.size ?? 0) };
  };
  const model = scriptedModel((request) => {
    prompts.push(JSON.stringify(request.prompt));
    if (isSummary(request)) return "So far, so good.";
    const last = request.prompt.at(-1);
    const text = last.role === "user" ? last.content[0].text : "";
    return text.startsWith("[") ? { calls: JSON.parse(text).map(([tool, input]) => ({ tool, input })) } : "Done.";
  });
  const agent = defineAgent({
    name: "chat",
    model,
    conversational: true,
    tools: {
      look: tool("read", ({ size = 0 }) => "x".repeat(size), { evidence: true }),
      pay: tool("write", write("pay"), { key: ({ order }) => `${order}`, once: "run" }),
      mail: tool("write", write("mail")),
    },
    policy: { version: "1", authorize: ({ call }) => (call.input.large ? ask("It is large.") : { kind: "allow" }) },
    ...config,
  });
  return { agent, prompts, made };
}

export async function say(runtime, ...calls) {
  await runtime.send("r", JSON.stringify(calls));
  return runtime.resume("r");
}

/** The store, and how many bytes of runs have been read from it. */
export function metered(store) {
  const meter = { bytes: 0 };
  const counting =
    (name) =>
    async (...args) => {
      const answer = await store[name](...args);
      meter.bytes += JSON.stringify(answer ?? null).length;
      return answer;
    };
  return {
    meter,
    store: wrapped(store, { load: counting("load"), past: counting("past"), sharedText: counting("sharedText") }),
  };
}
