import type { Runtime } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import { checkOptions, childAsksOf, type UIOptions } from "./parts.ts";
import { findStart } from "./reply-start.ts";
import { ReplyStream } from "./reply-stream.ts";
import type { Chunk } from "./reply-writer.ts";
import type { ChatRequest } from "./request.ts";

export type UIStreamOptions = UIOptions & {
  /** The POST that this answers. Without it, all since a message last woke the run is sent, as a reconnect needs. */
  readonly request?: ChatRequest;
  /** Told why the stream broke off, which the browser is not. Default: `console.error`. */
  readonly onError?: (thrown: unknown) => void;
};

const HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-store, no-transform",
  "x-vercel-ai-ui-message-stream": "v1",
  "x-accel-buffering": "no",
};
/** Proxies drop a response that stays silent, as it does during a slow tool. */
const KEEP_ALIVE_MS = 15_000;

/**
 * A run's reply as an AI SDK UI message stream, until the run ends or must wait. It only watches: a worker or `resume`
 * drives the run, which goes on if the browser leaves.
 */
export async function uiMessageStream(runtime: Runtime, id: string, options: UIStreamOptions = {}): Promise<Response> {
  checkOptions("uiMessageStream", options, ["request", "onError"]);
  const { request, onError = console.error } = options;
  const { wanted, snapshot } = await findStart(runtime, id, request);
  const { from, entries } = await internalsOf(runtime).entries(id, { snapshot });
  const stream = new ReplyStream(from, wanted, options, request);
  const left = new AbortController();

  async function* batches(): AsyncGenerator<Chunk[], void> {
    try {
      for await (const entry of entries) {
        const chunks = stream.recall(entry);
        if (chunks.length > 0) yield chunks;
        if (stream.overtaken || left.signal.aborted) break;
      }
      yield stream.catchUp();
      for await (const event of runtime.events(id, { after: stream.position, until: "rest", signal: left.signal })) {
        yield stream.onEvent(event);
        if (stream.overtaken) break;
      }
      if (left.signal.aborted) return;
      const { status } = await runtime.get(id);
      yield stream.catchUp(await childAsksOf(runtime, stream.openCalls));
      yield [...stream.end(), { type: "message-metadata", messageMetadata: { status } }];
      const stuck = status === "failed" || status === "blocked";
      yield [stuck ? { type: "error", errorText: "The assistant could not go on." } : { type: "finish" }];
    } catch (thrown) {
      onError(thrown);
      yield [{ type: "error", errorText: "The stream broke off. Reconnect to go on." }];
    }
  }
  return new Response(eventStream(batches(), left), { headers: HEADERS });
}

function eventStream(batches: AsyncGenerator<Chunk[], void>, left: AbortController): ReadableStream<Uint8Array> {
  let keepAlive: NodeJS.Timeout;
  return new ReadableStream({
    start(controller) {
      const beat = (): void => controller.enqueue(Buffer.from(":\n\n"));
      keepAlive = setInterval(() => controller.desiredSize === 1 && beat(), KEEP_ALIVE_MS).unref();
      beat();
    },
    async pull(controller) {
      let next = await batches.next();
      while (next.value?.length === 0) next = await batches.next();
      if (left.signal.aborted) return;
      const data = next.value?.map((chunk) => JSON.stringify(chunk, withoutPrototypeKeys)) ?? ["[DONE]"];
      controller.enqueue(Buffer.from(data.map((line) => `data: ${line}\n\n`).join("")));
      if (!next.done) return;
      clearInterval(keepAlive);
      controller.close();
    },
    async cancel() {
      clearInterval(keepAlive);
      left.abort();
      await batches.return();
    },
  });
}

/** The AI SDK's parser throws on these keys, so one in a call's input would break the chat at every reconnect. */
function withoutPrototypeKeys(key: string, value: unknown): unknown {
  const isClass = key === "constructor" && typeof value === "object" && value !== null && "prototype" in value;
  return key === "__proto__" || isClass ? undefined : value;
}
