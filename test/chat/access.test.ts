import { randomBytes } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import { ask, defineTool, KeelsonError } from "keelson";
import { chatHandler } from "keelson/chat";
import { expect, test } from "vitest";
import { z } from "zod";
import { linesOf, openChat } from "../streams/chat.ts";
import { refund, typing } from "../streams/support.ts";
import { builtCopy } from "../support/built.ts";
import { openRuntime, until } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { ANN, chatty, codeOf, refusalOf, saying, serve } from "./serve.ts";

const hello = () => chatty(typing(() => "Hello.")).agent;
const cardsOf = (chat) => chat.lastMessage.parts.filter(({ state }) => state === "approval-requested");
const approving = (id) => ({
  id: "c",
  messages: [
    { id: "reply-0", role: "assistant", parts: [{ state: "approval-responded", approval: { id, approved: true } }] },
  ],
});

test("nobody reads, stops or writes to another's chat, by its id or by its run's", async () => {
  const { as, run, said } = await serve(chatty(typing([refund(200)])).agent);
  await as().chat.sendMessage({ text: "SECRET words" });
  const before = await run();
  const others = [{ ...ANN, by: "bob" }, { ...ANN, tenant: "globex" }, { by: ANN.by }, { by: `${ANN.by}","chat","c` }];
  for (const other of others) {
    const { fetch, history, stop, post, chat, net } = as({ ...other, can: ["answer"] });
    for (const id of ["c", before.id]) {
      expect([await history(id), (await fetch(`/api/chat/${id}/stream`)).status]).toEqual([[], 204]);
    }
    await stop();
    expect((await post(approving(before.pending[0].id))).status).toBe(409);
    await chat.sendMessage({ text: "mine" });
    await (await post(approving(before.pending[0].id))).text();
    expect([linesOf(await history())[0], net.wire.includes("SECRET")]).toEqual(["mine", false]);
  }
  expect([await run(), await said()]).toEqual([before, ["SECRET words"]]);
});

test("a run's id and labels tell nothing of the user, and nothing of them outlives delete", async () => {
  const { agent } = chatty(typing([refund(5), "Done.", "Bye."]), {
    tools: {
      refund: defineTool({
        description: "Refund",
        inputSchema: z.looseObject({}),
        key: () => "A1",
        execute: () => null,
      }),
    },
  });
  const store = scratchPath();
  const [one, two] = [await serve(agent, { store }), await serve(agent)];
  for (const { as } of [one, two]) await as().chat.sendMessage({ text: "go" });
  const { id, labels } = await one.run();
  // The same user and chat give another id in another store, so no list of users leads to it.
  expect(id).not.toBe((await two.run()).id);
  expect([id, ...Object.values(labels)].join(" ")).toMatch(/^chat_[\da-f .]+$/);

  await (await one.as().reload("other")).sendMessage({ text: "go" });
  await one.as({ ...ANN, by: "bob" }).chat.sendMessage({ text: "go" });
  await one.as().chat.sendMessage({ text: "thanks" });
  using database = new DatabaseSync(store, { readOnly: true });
  const tables = database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").all();
  const rows = () => JSON.stringify(tables.map(({ name }) => database.prepare(`SELECT * FROM "${name}"`).all()));
  expect(rows()).toContain(ANN.by);
  const ids = await one.handler.runIds(ANN);
  expect(ids).toEqual([expect.any(String), id]);
  for (const each of ids) await one.acme.delete(each);
  const left = { writes: (await one.runtime.writes()).writes, runs: (await one.runtime.summaries()).runs };
  expect(left).toMatchObject({ writes: [{ runId: id }], runs: [{}] });
  expect(rows()).not.toContain(ANN.by);
});

test("an erased chat is 410 on every path, and a new chat works", async () => {
  const { as, acme, run, errors } = await serve(hello());
  const { chat, fetch, stop, reload } = as();
  await chat.sendMessage({ text: "hi" });
  await acme.delete((await run()).id);
  const gone = [410, "RUN_DELETED"];
  await chat.sendMessage({ text: "again" });
  expect(refusalOf(chat)).toEqual(gone);
  chat.clearError();
  await chat.resumeStream();
  expect([refusalOf(chat), await codeOf(await fetch("/api/chat/c")), await codeOf(await stop())]).toEqual([
    gone,
    gone,
    gone,
  ]);
  const fresh = await reload("a/new chat");
  await fresh.sendMessage({ text: "hi" });
  expect([linesOf((await reload("a/new chat")).messages), errors]).toEqual([["hi", "Hello."], []]);
});

test("a chat is found again after its store has been encrypted and moved", async () => {
  const [agent, store, target, keys] = [hello(), scratchPath(), scratchPath(), [randomBytes(32).toString("base64")]];
  const before = await serve(agent, { store });
  await before.as().chat.sendMessage({ text: "hi" });
  await before.runtime.close();
  const moving = await openRuntime({ store, keys });
  await moving.rekey();
  await moving.moveTo(target);
  const after = await serve(agent, { store: target, keys });
  expect(linesOf(await after.as().history())).toEqual(["hi", "Hello."]);
});

test.each([[{}], [{ can: [] }], [{ can: ["steer"], roles: ["finance"] }]])(
  "a customer with %j is not asked, and cannot approve their own refund",
  async (rights) => {
    const { agent, paid } = chatty(typing([refund(200), "Done."]));
    const { as, acme, run } = await serve(agent, { approval: () => true });
    const { chat, net } = as({ ...ANN, ...rights });
    await chat.sendMessage({ text: "go" });
    const { id, pending } = await run();
    expect([linesOf(chat.messages)[1], net.wire.includes(pending[0].id)]).toEqual(["input-available", false]);

    // A page that has been made to show the card.
    const [step, call] = chat.lastMessage.parts;
    const card = { ...call, state: "approval-requested", approval: { id: pending[0].id } };
    chat.messages = chat.messages.with(1, { ...chat.lastMessage, parts: [step, card] });
    await chat.addToolApprovalResponse({ id: pending[0].id, approved: true });
    await until(() => chat.error);
    expect([refusalOf(chat), (await run()).pending, paid]).toEqual([[403, "NOT_ALLOWED"], pending, []]);

    await acme.approve(id, pending[0].id, { by: "staff" });
    await chat.resumeStream();
    expect([linesOf(chat.messages)[1], paid]).toEqual(["output-available | Done.", [200]]);
  },
);

test("a viewer who can answer is asked if they have the role, and counts once", async () => {
  const policy = { version: "1", authorize: () => ask("large", { role: "finance", count: 2 }) };
  const { agent, paid } = chatty(typing([refund(200), "Done."]), { policy });
  const { as, acme, run } = await serve(agent);
  const without = as({ ...ANN, can: ["answer"] });
  await without.chat.sendMessage({ text: "go" });
  const { id, pending } = await run();
  await (await without.post(approving(pending[0].id))).text();
  expect([cardsOf(without.chat), (await run()).pending]).toEqual([[], pending]);

  const { reload, net } = as({ ...ANN, can: ["answer"], roles: ["finance"] });
  const chat = await reload();
  for (const posts of [1, 2]) {
    await chat.addToolApprovalResponse({ id: cardsOf(chat)[0].approval.id, approved: true });
    await until(() => net.posts === posts && chat.status === "ready" && cardsOf(chat).length === 1);
  }
  expect([(await run()).pending[0].approvers, paid]).toEqual([[ANN.by], []]);
  await acme.approve(id, pending[0].id, { by: "bob", roles: ["finance"] });
  await chat.resumeStream();
  expect([linesOf(chat.messages)[1], paid]).toEqual(["output-available | Done.", [200]]);
});

test("even a viewer who can answer neither sees nor answers a request about another's write", async () => {
  const paid = [];
  const execute = ({ cents }) => void paid.push(cents);
  const inputSchema = z.object({ cents: z.int() });
  const tools = { refund: defineTool({ description: "Refund", inputSchema, key: () => "A1", execute }) };
  const shown = { approval: ({ reason }) => reason, error: ({ error }) => error };
  const { as, run, handler } = await serve(chatty(typing([refund(5), "Done."]), { tools }).agent, shown);
  const bob = { ...ANN, by: "bob" };
  await as(bob).chat.sendMessage({ text: "go" });
  const { chat, post, history, net } = as({ ...ANN, can: ["answer"] });
  await chat.sendMessage({ text: "go" });
  const { pending } = await run();
  await (await post(approving(pending[0].id))).text();
  expect([linesOf(await history())[1], (await run()).pending, paid]).toEqual(["input-available", pending, [5]]);
  for (const hidden of [pending[0].id, ...(await handler.runIds(bob))]) expect(net.wire).not.toContain(hidden);
});

test("a wrong request gets a status and a code, and starts nothing", async () => {
  const { as, runtime, errors } = await serve(hello(), { bodyBytes: 1_000 });
  const { fetch, post } = as();
  const good = { id: "c", messages: [saying("hi")] };
  const only = (message) => post({ id: "c", messages: [{ ...saying("hi"), ...message }] });
  const file = { type: "file", mediaType: "image/png", url: "data:image/png;base64,AQID" };
  const invalid = [400, "INVALID_CHAT_REQUEST"];
  const cases = [
    [as(null).post(good), [401, "UNAUTHENTICATED"]],
    [as(null).fetch("/api/chat/c"), [401, "UNAUTHENTICATED"]],
    [as({ ...ANN, readOnly: true }).post(good), [403, "READ_ONLY"]],
    [post(good, { "sec-fetch-site": "same-site" }), [403, "CROSS_ORIGIN"]],
    [fetch("/api/chat/c/stop", { method: "POST", headers: { origin: "http://other.example" } }), [403, "CROSS_ORIGIN"]],
    [post(good, { "content-type": "text/plain" }), [415, "NOT_JSON"]],
    [post({ ...good, more: "x".repeat(1_000) }), [413, "BODY_TOO_LARGE"]],
    [fetch("/api/chat"), [405, "METHOD_NOT_ALLOWED"]],
    [fetch("/api/chat/c/stop"), [405, "METHOD_NOT_ALLOWED"]],
    [fetch("/api/chat/c", { method: "DELETE" }), [405, "METHOD_NOT_ALLOWED"]],
    [fetch("/api/chat/c/other"), [404, "NOT_FOUND"]],
    [fetch("/api/chat/%E0"), invalid],
    [fetch("/api/chat/%00"), invalid],
    [post("{"), invalid],
    [post([]), invalid],
    [post({ id: "c", messages: [null, saying("hi")] }), invalid],
    [only({ role: "assistant", id: { toString: 1 } }), invalid],
    [only({ parts: [file] }), [400, "INVALID_TASK"]],
  ];
  expect(await Promise.all(cases.map(async ([response]) => codeOf(await response)))).toEqual(
    cases.map(([, answer]) => answer),
  );
  expect([(await runtime.list()).runs, errors]).toEqual([[], []]);
});

test("the server's own faults go to onError, and the browser gets only their code", async () => {
  const start = () => {
    throw new KeelsonError("STORE_UNAVAILABLE", "SECRET host");
  };
  const { as, errors } = await serve(hello(), { start });
  const [first, second] = [as(), as({ ...ANN, tenant: "" })];
  for (const { chat } of [first, second]) await chat.sendMessage({ text: "hi" });
  expect([refusalOf(first.chat), refusalOf(second.chat)]).toEqual([
    [503, "STORE_UNAVAILABLE"],
    [500, "INVALID_VIEWER"],
  ]);
  expect([errors.length, first.net.wire.includes("SECRET")]).toEqual([2, false]);
});

test("it finds its own path, takes the host's redirect, and refuses an unknown option", async () => {
  const agent = hello();
  const options = { runtime: await openRuntime({ agents: [agent] }), agent, authenticate: () => ANN };
  const statusOf = async (path, more) =>
    (await chatHandler({ ...options, ...more })(new Request(`http://localhost${path}`))).status;
  const redirect = { authenticate: () => Response.redirect("http://localhost/sign-in") };
  expect([
    await statusOf("/v1/chat/chat/stream"),
    await statusOf("/c/stream"),
    await statusOf("/chat/help/c/stream", { basePath: "/chat/help/" }),
    await statusOf("/helpful", { basePath: "/help" }),
    await statusOf("/c", redirect),
  ]).toEqual([204, 204, 204, 404, 302]);
  expect(() => chatHandler({ ...options, aproval: () => true })).toThrow(/aproval/);
});

test("a handler from a second copy of Keelson knows the first copy's errors", async () => {
  const agent = hello();
  const { as, acme, run, runtime } = await serve(agent);
  await as().chat.sendMessage({ text: "hi" });
  await acme.delete((await run()).id);
  const second = builtCopy("keelson/chat").chatHandler;
  expect(second).not.toBe(chatHandler);
  const response = await second({ runtime, agent, authenticate: () => ANN })(new Request("http://localhost/c"));
  expect(await codeOf(response)).toEqual([410, "RUN_DELETED"]);
});

test("what staff or the host send to the run is for the agent, and the user sees only the reply", async () => {
  const { as, acme, run } = await serve(hello(), { user: (content) => JSON.stringify(content) });
  const { chat, reload, net } = as();
  await chat.sendMessage({ text: "hi" });
  const { id } = await run();
  for (const [content, options] of [
    ["SECRET suspicion", { by: "staff" }],
    [{ event: "SECRET" }, {}],
    ["by email", { by: ANN.by }],
  ]) {
    await acme.send(id, content, options);
    await until(async () => (await run()).status === "suspended");
  }
  const reloaded = await reload();
  await reloaded.sendMessage({ text: "bye" });
  expect(linesOf(reloaded.messages)).toEqual([
    "hi",
    "Hello.",
    "Hello.",
    "Hello.",
    "by email",
    "Hello.",
    "bye",
    "Hello.",
  ]);
  expect(net.wire).not.toContain("SECRET");
});

test("it serves the default transport under a path that does not say chat", async () => {
  const { fetch, history } = (await serve(hello())).as();
  const chat = openChat({ api: "/api/support", fetch });
  await chat.sendMessage({ text: "hi" });
  await chat.resumeStream();
  expect([chat.error, linesOf(chat.messages)]).toEqual([undefined, ["hi", "Hello."]]);
  expect(await (await fetch("/api/support/c")).json()).toEqual(await history());
  expect((await fetch("/api/support/c/stop", { method: "POST" })).status).toBe(204);
});
