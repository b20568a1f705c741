// A stand-in for Anthropic's API on loopback. It calls one tool a turn until a run has had its turns, and then answers.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { TEXT } from "../workload.ts";

export const TOOLS = 50;
export const TURNS = 10;

type Block = { type: "text"; text: string } | { type: "tool_use"; id: string; name: string; input: object };

export async function startProvider(): Promise<{ readonly url: string } & AsyncDisposable> {
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const { messages, stream } = JSON.parse(body);
    const turn = (messages.length - 1) / 2;
    const input = { orderId: `A-${turn}`, reason: "damaged", cents: 1_200 };
    const call: Block = { type: "tool_use", id: `toolu_${turn}`, name: `tool_${(7 * turn) % TOOLS}`, input };
    const content: Block[] = [{ type: "text", text: TEXT }, ...(turn < TURNS ? [call] : [])];
    const usage = { input_tokens: Math.ceil(body.length / 4), output_tokens: 80 };
    const ending = { stop_reason: turn < TURNS ? "tool_use" : "end_turn", stop_sequence: null };
    const message = { type: "message", id: "msg", role: "assistant", model: "claude-opus-5", usage };
    response.setHeader("content-type", stream ? "text/event-stream" : "application/json");
    if (!stream) return void response.end(JSON.stringify({ ...message, ...ending, content }));
    const events = [
      { type: "message_start", message: { ...message, content: [] } },
      ...content.flatMap(eventsOf),
      { type: "message_delta", delta: ending, usage },
      { type: "message_stop" },
    ];
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  return { url: `http://127.0.0.1:${port}`, [Symbol.asyncDispose]: () => server[Symbol.asyncDispose]() };
}

function eventsOf(block: Block, index: number): { type: string }[] {
  const isText = block.type === "text";
  const pieces = (isText ? block.text : JSON.stringify(block.input)).match(/.{1,16}/g) ?? [];
  const deltaOf = (piece: string): object =>
    isText ? { type: "text_delta", text: piece } : { type: "input_json_delta", partial_json: piece };
  return [
    { type: "content_block_start", content_block: { ...block, ...(isText ? { text: "" } : { input: {} }) } },
    ...pieces.map((piece) => ({ type: "content_block_delta", delta: deltaOf(piece) })),
    { type: "content_block_stop" },
  ].map((event) => ({ ...event, index }));
}
