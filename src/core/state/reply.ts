// What a model's reply holds, and whether it can stand as an answer.

import type { EntryOf } from "../../journal/entry.ts";
import type { ErrorCode } from "../../util/codes.ts";
import { clip, type Reason } from "../../util/errors.ts";

export type Said = Omit<
  EntryOf<"proposal">,
  "kind" | "model" | "calls" | "tokens" | "usd" | "keysByPosition" | "bytesPerToken"
>;

/** `note` asks the model for better. `reason` is what the run blocks with, if it never gives it. */
export type Correction = { readonly note: string; readonly reason: Reason };

/** Why a reply with no calls is not a whole answer, if it is not. */
export function correctionOf({ text, finish, rawFinish = finish, starved, files }: Said): Correction | undefined {
  const because = (code: ErrorCode, fault: string, advice: string, remedy: string): Correction => ({
    note: `Your reply ${fault}. ${advice}`,
    reason: { code, message: `The model's reply ${fault} (the provider's reason: ${rawFinish}). ${remedy}` },
  });
  if (finish === "length") {
    const [fault, advice] = starved
      ? ["spent its output limit on thinking", "Give your answer now."]
      : ["ran past the output limit", "Give all of it again, shorter."];
    return because("REPLY_CUT_OFF", fault, advice, "Raise maxOutputTokens or lower effort.");
  }
  if (finish === "content-filter") {
    const advice = "If you cannot help with this, say so in a sentence.";
    return because(
      "MODEL_REFUSED",
      "was withheld",
      advice,
      "Send a message that rewords the task, or change the model.",
    );
  }
  const remedy = "Send a message that helps, or change the model.";
  const advice = "Call a tool if you need one, or else give your whole answer.";
  // `tool-calls` here means that the call which the model made was lost on the way.
  if (finish !== "stop") return because("REPLY_INCOMPLETE", "ended early", advice, remedy);
  if (text.trim() === "" && !files) return because("REPLY_INCOMPLETE", "held no answer", advice, remedy);
  return undefined;
}

/** The provider may have written something, with no policy and no Intent. A person must look. */
export function undeclaredCalls({ providerCalls }: Said): Reason | null {
  const tools = new Set(providerCalls?.filter(({ undeclared }) => undeclared).map(({ tool }) => tool));
  if (tools.size === 0) return null;
  const message =
    `The provider itself ran ${clip([...tools].join(", "), 400)}, which no policy saw. See what it did in the run's messages. ` +
    'Turn it off at the provider, or if it only reads, give it to the agent with effect: "read".';
  return { code: "PROVIDER_RAN_TOOL", message };
}
