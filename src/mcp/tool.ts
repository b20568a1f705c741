import { isDeepStrictEqual } from "node:util";
import type { Tool } from "@modelcontextprotocol/client";
import { ASIDE, type WithAside } from "../agent/definition.ts";
import { RetryLater } from "../agent/later.ts";
import { jsonSchema } from "../agent/schema.ts";
import {
  DEFAULT_TIMEOUT_MS,
  type DynamicTool,
  type ReconcileContext,
  reportedError,
  TOOL,
  ToolError,
} from "../agent/tool.ts";
import { redacted } from "../journal/redact.ts";
import { KeelsonError, messageOf } from "../util/errors.ts";
import { type Json, own } from "../util/json.ts";
import type { Connection } from "./connection.ts";
import { TurnedAway } from "./http.ts";
import type { McpOptions, McpToolSettings } from "./options.ts";
import { asideOf, outputOf, outputSchemaOf, textOf } from "./output.ts";
import type { Server } from "./server.ts";

/** The key in a call's `_meta` that holds its idempotency key. */
export const IDEMPOTENCY_KEY = "keelson/idempotency-key";

/** How long past its timeout a write's result is still awaited. It is within the default `limits.settleMs`. */
const LATE_MS = 15_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

type Attempt = Pick<ReconcileContext, "idempotencyKey" | "signal">;

/** One tool as the server described it at first, which is the contract that its calls are granted under. */
export class McpTool {
  readonly settings: McpToolSettings & Required<Pick<McpToolSettings, "effect" | "timeoutMs">>;
  private readonly server: Server;
  private readonly listed: Tool;
  private readonly options: McpOptions;

  constructor(server: Server, listed: Tool, options: McpOptions) {
    this.server = server;
    this.listed = listed;
    this.options = options;
    const given: McpToolSettings = own(options.tools ?? {}, listed.name) ?? {};
    this.settings = {
      ...given,
      effect: given.effect ?? (this.isHintedRead(listed) ? "read" : (options.effect ?? "write")),
      timeoutMs: given.timeoutMs ?? options.timeoutMs ?? DEFAULT_TIMEOUT_MS,
      limits: given.limits ?? options.limits,
      once: given.once ?? options.once,
      throttle: given.throttle ?? options.throttle,
      refused: given.refused ?? options.refused,
    };
  }

  /** `all` holds the server's tools, for `reconcile` to read with. */
  define(all: ReadonlyMap<string, McpTool>, instructions: string | undefined): DynamicTool {
    const { name: _name, refused: _refused, reconcile, ...settings } = this.settings;
    const { description, title, inputSchema, outputSchema } = this.listed;
    const read = async (name: string, input: unknown, attempt: Attempt): Promise<unknown> => {
      const tool = all.get(name);
      if (tool?.settings.effect === "read") return (await tool.call(input, attempt)).output;
      throw new KeelsonError("INVALID_ARGUMENT", `${name} does not count as a read. Give it effect: "read" in tools.`);
    };
    const definition = {
      ...settings,
      // Only one that was given, since a worker with a deadline treats the default differently.
      timeoutMs: own(this.options.tools ?? {}, this.listed.name)?.timeoutMs ?? this.options.timeoutMs,
      description: description ?? title ?? "",
      inputSchema: jsonSchema(inputSchema),
      outputSchema: outputSchema && outputSchemaOf(outputSchema),
      instructions,
      execute: async (input: unknown, attempt: Attempt) => {
        const result = await this.call(input, attempt);
        return result[ASIDE] === "" ? result.output : result;
      },
      reconcile:
        reconcile &&
        ((input: unknown, context: ReconcileContext) =>
          reconcile(input, { ...context, read: (name, sent) => read(name, sent, context) })),
    };
    return { ...definition, dynamic: true, [TOOL]: true };
  }

  private async call(input: unknown, { idempotencyKey, signal }: Attempt): Promise<WithAside> {
    const { effect, timeoutMs } = this.settings;
    const deadline = performance.now() + timeoutMs;
    const connection = await this.reach();
    if (signal.aborted || performance.now() >= deadline) throw new ToolError("Not sent: the call was given up first.");

    // A server does not answer a cancelled request, and only its answer can tell what a write did.
    const wait =
      effect === "read" ? { timeout: timeoutMs, signal } : { timeout: Math.min(timeoutMs + LATE_MS, LONGEST_TIMER_MS) };
    const { secrets } = this.server;
    const result = await connection
      .call(this.listed, input, { [IDEMPOTENCY_KEY]: idempotencyKey }, wait)
      .catch((cause) => {
        const message = messageOf(cause, secrets);
        if (cause instanceof RetryLater) throw new RetryLater({ afterMs: cause.afterMs, message });
        // A read is simply tried again.
        if (cause instanceof TurnedAway && effect !== "read") throw new ToolError(`Nothing happened. ${message}`);
        throw new Error(message, { cause });
      });
    if (result.isError) throw reportedError(this.settings, textOf(result), (text) => secrets.scrub(text));
    return { output: redacted(outputOf(result) as Json, secrets), [ASIDE]: secrets.redact(asideOf(result)) };
  }

  /** A connection on which the tool is as it was. Nothing has been sent if this throws. */
  private async reach(): Promise<Connection> {
    const { listed, settings } = this;
    // Giving up well before the timeout keeps a call that was never sent from becoming uncertain.
    const { connection, tools } = await this.server.reach(Math.ceil(settings.timeoutMs / 2)).catch((thrown) => {
      throw settings.effect === "read" ? thrown : new ToolError(`Not sent, so nothing happened. ${messageOf(thrown)}`);
    });
    const now = tools.filter(({ name }) => name === listed.name).map((tool) => this.contractOf(tool));
    if (isDeepStrictEqual(now, [this.contractOf(listed)])) return connection;
    // Whatever the listener throws must not make this call look sent.
    await (async () => this.options.onChange?.(listed.name))().catch(() => {});
    throw new ToolError(
      `Not sent, so nothing happened. The server has ${now.length === 0 ? "removed" : "changed"} ${listed.name}, ` +
        "and it cannot be used until this agent is restarted.",
    );
  }

  private contractOf(tool: Tool): unknown {
    return [tool.description ?? tool.title, tool.inputSchema, tool.outputSchema, this.isHintedRead(tool)];
  }

  private isHintedRead({ annotations }: Tool): boolean {
    return this.options.trustReadOnlyHint === true && annotations?.readOnlyHint === true;
  }
}
