import type { Runtime } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import type { AssistantMessage } from "../runtime/queries/messages.ts";
import {
  type ChildAsks,
  checkOptions,
  childAsksOf,
  isStep,
  mediaParts,
  replyId,
  toolParts,
  type UIMessage,
  type UIOptions,
  userParts,
} from "./parts.ts";

export type UIHistoryOptions = UIOptions & {
  /** The user. With it, the messages that were not sent under this `by` are left out. */
  readonly by?: string;
};

/** The stored conversation, for `useChat`'s `messages`. */
export async function uiMessages(runtime: Runtime, id: string, options: UIHistoryOptions = {}): Promise<UIMessage[]> {
  checkOptions("uiMessages", options, ["by"]);
  const { task } = await runtime.get(id);
  const shown: UIMessage[] = [];
  let users = 0;
  // Only the last turn can wait on a child, so each turn is drawn once it is known whether another follows.
  let draw: ((childAsks?: ChildAsks) => void) | undefined;
  let calls: AssistantMessage["calls"] = [];
  for await (const message of internalsOf(runtime).messages(id)) {
    if (message.role === "user") {
      const own = users === 0 || options.by === undefined || message.by === options.by;
      // The first message is the prompt that was made of the task, which is written for the model.
      shown.push({
        id: `user-${users}`,
        role: "user",
        parts: own ? userParts(users === 0 ? task : message.content, options) : [],
      });
      users++;
      continue;
    }
    if (!isStep(message)) continue;
    draw?.();
    if (shown.at(-1)?.role === "user") shown.push({ id: replyId(users - 1), role: "assistant", parts: [] });
    const reply = shown.at(-1);
    const text = message.text === "" ? [] : [{ type: "text", text: message.text, state: "done" } as const];
    draw = (childAsks) =>
      reply?.parts.push(
        { type: "step-start" },
        ...text,
        ...mediaParts(message),
        ...toolParts(message, options, childAsks),
      );
    calls = message.calls;
  }
  draw?.(await childAsksOf(runtime, calls));
  return shown.filter(({ parts }) => parts.length > 0);
}
