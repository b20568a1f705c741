import { randomUUID } from "node:crypto";
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createModels } from "@earendil-works/pi-ai/models";
import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai/providers/faux";
import * as pi from "@earendil-works/pi-durable";
import { SqliteStorage } from "@earendil-works/pi-durable/storage/sqlite";
import { openNodeSqliteDatabase } from "@earendil-works/pi-durable/storage/sqlite/node";
import { bool, num, obj, str } from "@earendil-works/pi-schema";
import { type App, BUDGET, callModel, pay, settings, world } from "../app.ts";

export async function open(): Promise<App> {
  const { setup, location } = settings();
  const faux = fauxProvider({ provider: "faults", models: [{ id: "scripted" }] });
  const reply: Parameters<typeof faux.setResponses>[0][number] = async ({ messages }) => {
    const { call } = await callModel({
      results: messages.flatMap((message) => (message.role === "toolResult" ? [!message.isError] : [])),
      messages: messages.flatMap((message) => (message.role === "user" ? [String(message.content)] : [])),
    });
    return call
      ? fauxAssistantMessage([fauxToolCall("refund", call)], { stopReason: "toolUse" })
      : fauxAssistantMessage("Done.");
  };
  faux.setResponses(Array(10).fill(reply));
  const models = createModels();
  models.setProvider(faux.provider);

  const refund = pi.defineTool({
    name: "refund",
    description: "Refund an order",
    parameters: obj({ orderId: str(), cents: num() }),
    ...(setup !== "ignores" && { replay: "safe" }),
    async execute(input, api, context) {
      const paid = await pay(input, await api.memo<string>("key", randomUUID(), context));
      return { output: [{ type: "text", text: paid ? "paid" : "refused" }], isError: !paid };
    },
  });
  const Approval = pi.defineSignal({ name: "approval", version: 1, schema: bool() });
  // A gate runs again from its top when it wakes, so the policy is read again.
  const gate = pi.hook(pi.ToolTask, {
    async beforeTool(_call, api, context) {
      const { ruling } = await world("desk");
      if (ruling === "deny") return { block: "no refunds" };
      if (ruling === "allow" || (await api.readSignal(Approval, "refund", context))) return undefined;
      await world("ask", JSON.stringify(api.taskId));
      return { sleep: { signals: [Approval.key("refund")] } };
    },
  });
  const registry = pi.createRegistry();
  registry.install(pi.defineExtension({ name: "support", tools: [refund], hooks: [gate] }));

  const database = await openNodeSqliteDatabase(location);
  await database.exec("PRAGMA synchronous = FULL");
  const options = { models, registry, settings: { retry: { maxRetries: BUDGET - 1 } } };
  const harness = await pi.Harness.open(await SqliteStorage.open(database), options, context);
  return {
    async start(requestId) {
      const agent = { model: { provider: "faults", modelId: "scripted" } };
      const conversation = await harness.createConversation({ ownership: { kind: "ownerless" }, agent }, context);
      const submission = await conversation.submit(
        { type: "input", content: "Refund order A-17.", requestId },
        context,
      );
      return JSON.stringify({ conversation: conversation.id, submission: submission.id });
    },
    resume: async () => harness.resume(),
    approve: async (_id, task) => void (await harness.signal(JSON.parse(task), Approval, "refund", true, context)),
    async send(id, content) {
      const conversation = await harness.conversation(JSON.parse(id).conversation, context);
      await conversation?.submit({ type: "input", content, whenBusy: "steer" }, context);
    },
    async ending(id) {
      const record = await (await harness.submission(JSON.parse(id).submission, context))?.status(context);
      if (record?.status === "unanswered") return record.reason;
      return record?.status === "done" ? "completed" : undefined;
    },
  };
}
