import type { Runtime } from "../runtime/api.ts";
import { type Approver, isOvertaken } from "../runtime/commands/answers.ts";
import { KeelsonError } from "../util/errors.ts";
import { approvalOf, checkOptions, type UIOptions } from "./parts.ts";
import type { ChatRequest } from "./request.ts";

export type ChatAnswerOptions = UIOptions & Approver;

/**
 * Records the browser's answers to the open requests that this viewer is shown and may answer. Any other is
 * passed over in silence, so that a browser cannot find out that a request for operators exists.
 */
export async function answerFromChat(
  runtime: Runtime,
  id: string,
  { answers }: ChatRequest,
  options: ChatAnswerOptions = {},
): Promise<void> {
  checkOptions("answerFromChat", options, ["by", "roles"]);
  if (answers.length === 0) return;
  const { pending } = await runtime.get(id);
  const shown = pending.filter((each) => each.kind === "approval" && !each.forOperators && approvalOf(each, options));
  const open = new Set(shown.map((each) => each.id));
  for (const { pendingId, approved, reason } of answers) {
    if (!open.delete(pendingId)) continue;
    await runtime[approved ? "approve" : "reject"](id, pendingId, {
      by: options.by,
      roles: options.roles,
      reason,
    }).catch((thrown) => {
      // The stream that follows shows how the request stands now.
      if (!(thrown instanceof KeelsonError && (isOvertaken(thrown) || thrown.code === "NOT_ALLOWED"))) throw thrown;
    });
  }
}
