import type { LanguageModelV4CallOptions } from "@ai-sdk/provider";
import { RetryLater, type ToolContext, ToolError } from "../../../src/index.ts";
import { addressOf, tenantOf } from "../../../src/util/address.ts";
import type { Database } from "../database.ts";
import { SETTLE_MS, TIMEOUT_MS } from "../outside.ts";
import { never, type Process } from "../process.ts";
import { OUTPUT_TOKENS, partsOf, streamOf } from "../provider.ts";
import { START, type World } from "../world.ts";
import { type Order, type Plan, TENANTS, type Tenant } from "./terms.ts";

/** The bank, the model provider and the table of plans. All tenants use the same ones, and they enforce no limit. */
export class Services {
  /** By idempotency key. */
  readonly receipts = new Map<string, { receipt: string }>();
  readonly plans = new Map<Tenant, Plan>();
  private readonly world: World;
  private readonly database: Database;
  private readonly turnsLeft = new Map<string, number>();
  /** The run that each task is of. A model is told nothing else of it. */
  private readonly tasks: string[] = [];
  private readonly ops = new Map<string, number>();
  private requests = 0;

  constructor(world: World, database: Database) {
    this.world = world;
    this.database = database;
  }

  setPlan(tenant: Tenant, plan: Plan) {
    this.plans.set(tenant, plan);
    this.world.record({ kind: "plan", tenant, plan });
  }

  taskFor(run: string) {
    return `task-${this.tasks.push(run) - 1}`;
  }

  planFor(tenant: Tenant, id: string) {
    const plan = this.plans.get(tenant) as Plan;
    this.world.record({ kind: "configured", run: addressOf(tenant, id), model: plan.model });
    return this.hook("configure", plan);
  }

  reconcile(key: string) {
    const output = this.receipts.get(key);
    return this.hook("reconcile", output ? { happened: true, output } : { happened: false });
  }

  call(tool: string, input: { op: string; cents: number }, context: ToolContext) {
    const { tenant, runId, idempotencyKey: key, grant, attempt } = context;
    const { world, database } = this;
    const { random } = world;
    const by = world.current as Process;
    if (!by.survives(`before sending ${input.op}`, 2)) return never();
    const [n, run] = [++this.requests, addressOf(tenant, runId)];
    const order = { ...input, tenant, run, family: database.families.get(run) as string, tool };
    world.record({ kind: "opened", n, key, ...order });
    const close = () => world.record({ kind: "closed", n });

    return new Promise((resolve, reject) => {
      const fail = (ms: number, error: Error) =>
        world.after(ms, by, () => {
          close();
          reject(error);
        });
      const breakOff = () => fail(random.pick([30, 30, 5_000]), new Error("The connection was reset."));
      if (attempt === 2 && world.theme.retriesPutOff) {
        world.count("tool puts a retry off", input.op);
        world.after(2, undefined, close);
        return fail(30, new RetryLater({ afterMs: 1_500 }));
      }
      const refused = world.strikes("tool refuses", input.op);
      if (refused || world.strikes("tool request lost", input.op)) {
        world.after(2, undefined, close);
        return refused ? fail(30, new ToolError("Declined.")) : breakOff();
      }
      const late = world.strikes("tool request lands late", input.op);
      if (late && random.chance(0.5)) breakOff();
      const leftMs = Math.max(0, (database.deadlines.get(grant) ?? 0) - START - world.time);
      const transitMs = random.between(2, late ? leftMs + SETTLE_MS - 1 : TIMEOUT_MS / 2);
      return world.after(transitMs, undefined, () => {
        close();
        const result = tool === "lookup" ? {} : this.land(order, key);
        by.imperil(`awaiting ${input.op}`, 3);
        if (world.strikes("tool response lost", input.op)) breakOff();
        else if (tool === "refund" && world.strikes("tool refuses after the effect", input.op))
          fail(30, new ToolError("Bad gateway."));
        else world.after(random.between(2, 60), by, () => resolve(result));
      });
    });
  }

  stream(model: string, { prompt: messages, tools = [] }: LanguageModelV4CallOptions) {
    const { world } = this;
    const by = world.current as Process;
    if (!by.survives("before calling the model")) return never();
    const prompt = JSON.stringify(messages);
    const task = /task-(\d+)/.exec(prompt) as RegExpExecArray;
    const run = this.tasks[Number(task[1])] as string;
    if (world.strikes("model rate limited", task[0])) {
      return by.answer(20, () => {
        throw Object.assign(new Error("Turned away."), { statusCode: 429 });
      });
    }
    const offered = tools.map(({ name }) => name);
    const calls = this.callsFor(task[0], run, offered);
    const inputs = calls.map(({ tool, op, cents }) =>
      JSON.stringify(tool === "clerk" ? { task: this.taskFor(run) } : { op, cents }),
    );
    const input = Math.ceil(prompt.length / 8);
    const shown = TENANTS.filter((tenant) => prompt.includes(`receipt of ${tenant}`));
    const billedFor = offered.includes("clerk") ? model : "clerk";
    const tokens = input + OUTPUT_TOKENS;
    world.record({ kind: "billed", tenant: tenantOf(run), run, model: billedFor, tokens, shown, calls });
    by.imperil("awaiting the model");
    if (world.strikes("model hangs", task[0])) return never();
    const parts = partsOf({ text: calls.length > 0 ? "working" : "done", calls, inputs }, input, false);
    if (world.strikes("model stream cut", task[0])) parts.pop();
    return by.answer(world.random.between(20, 400), () => ({ stream: streamOf(parts) }));
  }

  /** Every tenant names the same few refunds, and runs with the same id name the same other calls. */
  private callsFor(task: string, family: string, offered: string[]): Order[] {
    const { random, theme } = this.world;
    const left =
      this.turnsLeft.get(task) ?? (theme.tenants === "crowd" ? random.pick([0, 0, 1]) : random.between(1, 2));
    this.turnsLeft.set(task, left - 1);
    const tenant = tenantOf(family);
    const usable = (theme.tools ?? offered).filter((tool) => offered.includes(tool));
    return Array.from({ length: left > 0 ? random.between(1, 2) : 0 }, () => {
      const tool = random.pick(usable);
      const n = tool === "refund" ? random.between(1, 3) : (this.ops.get(family) ?? 0) + 1;
      if (tool !== "refund") this.ops.set(family, n);
      const op = tool === "refund" ? `order ${n}` : `${tool} ${n} of ${family.slice(family.indexOf("run-"))}`;
      const cents = tool === "lookup" || tool === "clerk" ? 0 : 100 * (2 + (n % 3));
      return { tenant, run: family, family, tool, op, cents };
    });
  }

  /** Only `email` honours the idempotency key. */
  private land(order: Order, key: string) {
    const first = this.receipts.get(key);
    if (first && order.tool === "email") return first;
    this.world.record({ kind: "paid", ...order });
    const receipt = { receipt: `receipt of ${order.tenant}` };
    this.receipts.set(key, receipt);
    return receipt;
  }

  private hook<T>(name: string, value: T) {
    const { world } = this;
    const by = world.current as Process;
    const down = world.strikes("hook fails", name);
    return by.answer(world.random.between(1, 50), () => {
      if (down) throw new Error("It is down.");
      return value;
    });
  }
}
