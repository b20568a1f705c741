// Turns what a model wrote into proposed calls. Nothing here repairs bad output: it goes back to the model.

import { isDeepStrictEqual } from "node:util";
import { inputSchemaFailed } from "../core/machine/program.ts";
import { boundsOf, MOST_CALLS_PER_TURN } from "../core/state/limits.ts";
import type { ProposedCall } from "../journal/entry.ts";
import type { Limits } from "../journal/terms.ts";
import { clip, sentence } from "../util/errors.ts";
import { toJson } from "../util/json.ts";
import { readWritten } from "../util/strict-json.ts";
import type { ModelAgent } from "./settings.ts";
import type { RawCall, Reply } from "./stream.ts";

/** Rejects with `SCHEMA_FAILED` if a schema is at fault, since the model could do nothing about that. */
export async function proposedCalls(
  { calls, finish, extras }: Reply,
  tools: ModelAgent["tools"],
  active: readonly string[] | null,
  limits: Limits,
): Promise<ProposedCall[]> {
  // Independent children have a bound of their own, their `concurrency`.
  const counted = calls.filter(({ tool }) => !tools.get(tool)?.child?.concurrency).length;
  const most = counted > limits.callsPerTurn ? limits.callsPerTurn : MOST_CALLS_PER_TURN;
  let fault: string | undefined;
  if (extras.providerCalls?.some(({ undeclared }) => undeclared))
    fault = "the provider ran a tool of its own in the same reply. Call this again if it is still needed";
  else if (finish === "length") fault = "the reply was cut off by the output limit. Send less at once";
  else if (finish !== "stop" && finish !== "tool-calls") fault = `the reply ended early (${finish})`;
  else if (calls.length > most) fault = `the reply made ${calls.length} calls, and a turn allows ${most}`;

  const proposed: ProposedCall[] = [];
  for (const call of calls.slice(0, most + 1)) proposed.push(await propose(call, fault));
  return proposed;

  async function propose(raw: RawCall, fault: string | undefined): Promise<ProposedCall> {
    const usableId = typeof raw.id === "string" && /^[\x21-\x7e]{1,128}$/.test(raw.id);
    const [id, name] = [usableId ? raw.id : undefined, clip(String(raw.tool), 128)];
    const tool = !active || active.includes(raw.tool) ? tools.get(raw.tool) : undefined;
    const bounds = boundsOf(limits, "argumentBytes", tool?.limits);
    const sent = readWritten(raw.input.trim() === "" ? "{}" : raw.input, bounds);
    const refuse = (why: string): ProposedCall => ({
      error: `Not run: ${sentence(why)}`,
      ...(id && { id }),
      input: sent.value,
      tool: name,
    });
    if (fault) return refuse(fault);
    // A provider's id names nothing here. But the same id, tool and input may be one call that the stream gave twice.
    const first = calls.find((call) => call.id === raw.id && call.tool === raw.tool && call.input === raw.input);
    if (usableId && first !== raw) return refuse("it repeats an earlier call of this reply, id and all");
    if (!tool)
      return refuse(
        `there is no tool ${name} here. The tools are: ${clip((active ?? [...tools.keys()]).join(", "), 1_000) || "none"}`,
      );
    if (sent.problem) return refuse(`its input cannot be used: ${sent.problem}`);

    const parsed = await tool.parseInput(sent.value);
    if (parsed.issue !== undefined && parsed.faulty) throw inputSchemaFailed(name, parsed.issue);
    if (parsed.issue !== undefined) return refuse(`its input does not fit the schema: ${parsed.issue}`);
    const input = toJson(parsed.value, bounds);
    if (!input.ok && !input.oversized) throw inputSchemaFailed(name, `in what it gave, ${input.problem}`);
    if (!input.ok) return refuse(`its parsed input cannot be used: ${input.problem}`);
    const changed = !isDeepStrictEqual(input.value, sent.value);
    return { ...(id && { id }), input: input.value, ...(changed && { sent: sent.value }), tool: name };
  }
}
