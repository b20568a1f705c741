// All that is outside the runtime: the model, the bank, and a help desk with the policy and the customer's messages.
// It lives in the parent process, so no kill or restore touches it.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export type Refund = { orderId: string; cents: number };
export type Ruling = "allow" | "ask" | "deny";
export type Reply = { call: Refund | null };
/** `results` says of each earlier call whether it succeeded. Without `messages`, the help desk's are read. */
export type Prompt = { results: boolean[]; messages?: string[] };
export type Routes = World["routes"];

/** Where a request can be held: in a model call before or after the refund, or on its way to or from the bank. */
export type Point = "first model call" | "later model call" | "before payment" | "after payment";

export class World {
  readonly ledger: (Refund & { key: string })[] = [];
  readonly messages: string[] = [];
  /** The first request for approval. */
  readonly asked = Promise.withResolvers<string>();
  ruling: Ruling = "allow";
  /** How many times the model asks for the refund. It does not try again after an error. */
  asks = 1;
  bankMs = 0;
  modelCalls = 0;
  modelSawError = false;
  readonly #honoursKeys: boolean;
  readonly #holds = new Map<Point, (release: () => void) => void>();
  readonly #server = createServer((request, response) => {
    const route = this.routes[request.url?.slice(1) as keyof Routes];
    json(request)
      .then((body): unknown => route(body as never))
      .then((result) => response.end(JSON.stringify(result ?? null)))
      .catch(() => response.destroy());
  });

  readonly routes = {
    model: async ({ results, messages = this.messages }: Prompt): Promise<Reply> => {
      this.modelCalls++;
      this.modelSawError ||= results.includes(false);
      await this.#pass(results.length === 0 ? "first model call" : "later model call");
      const wanted = results.length < this.asks && !messages.includes("stop");
      return { call: wanted ? { orderId: "A-17", cents: 8000 } : null };
    },
    pay: async (payment: Refund & { key: string }): Promise<string> => {
      await this.#pass("before payment");
      await sleep(this.bankMs);
      if (!(this.#honoursKeys && this.ledger.some(({ key }) => key === payment.key))) this.ledger.push(payment);
      await this.#pass("after payment");
      return "paid";
    },
    ledger: async () => this.ledger,
    desk: async () => ({ ruling: this.ruling, messages: this.messages, modelCalls: this.modelCalls }),
    ask: async (request: string) => this.asked.resolve(request),
  };

  constructor(honoursKeys: boolean) {
    this.#honoursKeys = honoursKeys;
  }

  /** Holds the next request at that point. Resolves when it is there, with a function that lets it go on. */
  hold(point: Point): Promise<() => void> {
    return new Promise((arrived) => this.#holds.set(point, arrived));
  }

  async #pass(point: Point): Promise<void> {
    const arrived = this.#holds.get(point);
    this.#holds.delete(point);
    if (arrived) await new Promise<void>((release) => arrived(release));
  }

  async listen(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }
}
