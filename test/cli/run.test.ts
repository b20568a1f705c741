import { existsSync } from "node:fs";
import { userInfo } from "node:os";
import { LLMock } from "@copilotkit/aimock";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../support/runtimes.ts";
import { agentSource, DESK, project, refundOf, suggested, TEAM } from "./support.ts";

test("the commands that a stop prints take the run to its end, whatever its id and store are called", async () => {
  const { keelson, shell, ledger, notices, path } = project();
  const id = "-it's $(touch x) \u202e!";
  const stopped = await keelson(["run", DESK, "Refund A1", `--id=${id}`, "--store", "my runs.db"]);
  expect(stopped).toMatchObject({ code: 3, stderr: "" });
  expect(stopped.stdout).toContain(
    '│ Let me look at the order.\n→ lookup {"order":"A1"}\n← lookup {"order":"A1","total":8000}',
  );
  expect(stopped.stdout).toContain("is waiting for approval of refund.");
  expect(stopped.stdout).toContain("Spent: 2 turns, 1 tool call, 30 tokens, $0.021.");
  expect(notices.all()).toEqual([{ run: id, kind: "approval" }]);
  expect(ledger.all()).toEqual([]);

  const { code, text } = await shell(
    `${suggested(stopped.stdout, "approve")} && ${suggested(stopped.stdout, "resume")}`,
  );
  expect(code).toBe(0);
  expect(text).toContain(`✓ refund approved by ${userInfo().username}`);
  expect(text).toContain("│ The refund is on its way.");
  expect(ledger.all()).toEqual([{ order: "A1", cents: 8000 }]);
  expect([".keelson", "x"].filter((name) => existsSync(path(name)))).toEqual([]);
});

test("after SIGKILL just after a payment, resume stops as uncertain, and a resolution ends it with one payment", async () => {
  const { keelson, ledger } = project();
  const open = { POLICY: "open" };
  const killed = await keelson(["run", DESK, "Refund A1", "--id", "r", "--lease", "1s"], {
    ...open,
    AFTER_PAYING: "die",
  });
  expect(killed.signal).toBe("SIGKILL");

  const resumed = await keelson(["resume", DESK, "r"], open);
  expect(resumed.code).toBe(3);
  expect(resumed.stdout).toContain("Outcome unknown: refund");
  expect(suggested(resumed.stdout, "resolve")).toMatch(/resolve r \w+ --happened --output <json>/);
  const request = suggested(resumed.stdout, "resolve").trim().split(" ")[3];
  expect((await keelson(["resolve", "r", request, "--not-happened"])).stderr).toMatch(/^SETTLE_TOO_EARLY/);
  expect(
    (await keelson(["resolve", "r", request, "--happened", "--output", '{"receipt":"r9"}', "--by", "ops"])).code,
  ).toBe(0);

  const { code, stdout } = await keelson(["resume", DESK, "r"], open);
  expect(code).toBe(0);
  expect(stdout).toContain("! Crash: the worker stopped before refund's result was stored.\nrefund was settled by ops");
  expect(ledger.all()).toHaveLength(1);
});

test("SIGINT lets the write in flight finish, and leaves the run resumable", async () => {
  const { start, json, ledger, write } = project();
  const { child, output, ended } = start(["run", DESK, "Refund A1", "--id", "r"], {
    POLICY: "open",
    AFTER_PAYING: "wait",
  });
  await until(() => ledger.all().length === 1);
  child.kill("SIGINT");
  await until(() => output.stderr.includes("Stopping"));
  write("go", "");
  const { code, stdout } = await ended;
  expect(code).toBe(3);
  expect(stdout).toContain("Run r is ready.");
  expect(suggested(stdout, "resume")).toContain("desk.js");
  expect(await json(["resume", DESK, "r"], { POLICY: "open" })).toMatchObject({ status: "completed" });
  expect(ledger.all()).toHaveLength(1);
});

test("a second SIGINT quits without waiting for the call", async () => {
  const { start, ledger } = project();
  const { child } = start(["run", DESK, "Refund A1"], { POLICY: "open", AFTER_PAYING: "wait" });
  await until(() => ledger.all().length === 1);
  await until(() => !child.kill("SIGINT"));
  expect(child.signalCode).toBe("SIGINT");
});

test("an error that nothing catches stops the run at its next boundary, with the write's result stored", async () => {
  const { keelson, runtime } = project();
  const { code, stderr } = await keelson(["run", DESK, "Go", "--id", "r"], { POLICY: "open", AFTER_PAYING: "reject" });
  expect(code).toBe(1);
  expect(stderr).toContain("UNCAUGHT_ERROR: Nothing caught this error: a forgotten promise.");
  expect(await (await runtime()).journal("r")).toContainEqual(expect.objectContaining({ output: { receipt: "r1" } }));
});

test("run takes a priority, which may be negative", async () => {
  const { keelson } = project();
  const run = ["run", DESK, "Refund A1", "--id", "r", "--detach", "--priority"];
  expect((await keelson([...run, "high"])).stderr).toContain("whole number");
  expect((await keelson([...run, "-2"])).code).toBe(0);
  expect((await keelson(["export", "r"])).stdout).toMatch(/priority\\?":-2/);
});

test("extend reports a small total as it was typed", async () => {
  const { keelson } = project();
  await keelson(["run", DESK, "Refund A1", "--id", "r", "--detach"]);
  expect((await keelson(["extend", "r", "--budget", "usd=0.0004"])).stdout).toContain("usd set to 0.0004 ");
});

test("a run that is out of budget prints the extend that lets it go on", async () => {
  const { keelson, shell } = project();
  const { code, stdout } = await keelson(["run", DESK, "Refund A1", "--budget", "turns=2"], { POLICY: "open" });
  expect(code).toBe(3);
  expect(stdout).toContain("BUDGET_EXHAUSTED");
  const next = `${suggested(stdout, "extend")} && ${suggested(stdout, "resume")}`;
  expect(await shell(next, { POLICY: "open" })).toMatchObject({ code: 0 });
});

test("an approver gives a role, and may edit the call", async () => {
  const { keelson, ledger } = project();
  const env = { POLICY: "finance" };
  const script = JSON.stringify([{ calls: [refundOf("A")] }, "Done."]);
  const { stdout } = await keelson(["run", DESK, script, "--id", "r"], env);
  const [, request] = /keelson approve r (\w+) --role finance/.exec(stdout);
  const edit = ["approve", "r", request, "--input", '{"order":"A","cents":40}'];
  expect((await keelson(edit)).stderr).toContain("NOT_ALLOWED");
  await keelson([...edit, "--role", "finance", "--role", "support"]);
  expect((await keelson(["resume", DESK, "r"], env)).stdout).toContain("refund was edited");
  expect(ledger.all()).toEqual([{ order: "A", cents: 40 }]);
});

test("with several requests open, an answer must name one", async () => {
  const { keelson, json, ledger } = project();
  const script = JSON.stringify([{ calls: [refundOf("A"), refundOf("B")] }, "Done."]);
  const { id, pending } = await json(["run", DESK, script]);
  const vague = await keelson(["approve", id]);
  expect(vague).toMatchObject({ code: 2, stdout: "" });
  for (const each of pending) expect(vague.stderr).toContain(`keelson approve ${id} ${each.id}`);

  await keelson(["approve", id, pending[0].id]);
  expect((await keelson(["reject", id, pending[1].id, "--reason", "not theirs", "--by", "ops"])).stdout).toContain(
    '"order": "B"',
  );
  expect((await keelson(["resume", DESK, id])).stdout).toContain("✗ refund rejected by ops: not theirs");
  expect(ledger.all()).toEqual([refundOf("A").input]);
});

test("a child's calls and request show on its parent, which is the agent chosen by default", async () => {
  const { keelson, write, ledger, request } = project();
  const file = write("two.mjs", `export { desk, manager } from ${JSON.stringify(TEAM)};`);
  const first = await keelson(["run", file, "See to A1", "--id", "top"]);
  expect(first.stdout).toMatch(/^Run top \(manager\)/);
  expect(first.stdout).toContain("  [delegate] │ I will refund it.");
  expect(first.stdout).toContain("Approval needed: refund");
  await keelson(["approve", "top", await request("top")]);
  const second = await keelson(["resume", file, "top"]);
  expect(second.code).toBe(0);
  expect(second.stdout).toContain('] ← refund {"receipt":"r1"}');
  expect((await keelson(["show", "top"])).stdout).toMatch(/Child runs\n.*\n.* desk +completed/);
  expect(ledger.all()).toHaveLength(1);
});

test("it exits with its run though a server is open, and a slow pipe gets all of the JSON and nothing else", async () => {
  const { shell, write } = project();
  const before = `import { createServer } from "node:net"; createServer().listen(0, "127.0.0.1"); console.log("noise");`;
  write("open.mjs", agentSource(`model: scriptedModel(["x".repeat(1_000_000)])`, before));
  const { code, text } = await shell("keelson run open.mjs Go --json 2>/dev/null | (sleep 1; cat)");
  expect(code).toBe(0);
  expect(JSON.parse(text).result).toHaveLength(1_000_000);
});

test("a reader that leaves early neither stops the run nor causes an error", async () => {
  const { start, ledger } = project();
  const { child, ended } = start(["run", DESK, "Refund A1"], { POLICY: "open" });
  child.stdout?.destroy();
  expect(await ended).toMatchObject({ code: 0, stderr: "" });
  expect(ledger.all()).toHaveLength(1);
});

test("a TypeScript agent with path aliases does a multi-turn job through the Anthropic package", async () => {
  const mock = new LLMock({ port: 0, host: "127.0.0.1" });
  const toolCalls = [{ name: "stock", arguments: '{"item":"rope"}' }];
  mock.addFixture({
    match: { hasToolResult: true },
    response: { content: "There are 12 coils of rope in the Hull depot." },
  });
  mock.addFixture({ match: { userMessage: "How much rope?" }, response: { toolCalls } });
  await mock.start();
  onTestFinished(() => mock.stop());

  const { keelson, write } = project();
  write("app/tsconfig.json", JSON.stringify({ compilerOptions: { paths: { "@/*": ["./lib/*"] } } }));
  write("app/lib/depot.ts", `export enum Depot { Hull = "Hull" }`);
  const imports = `import { anthropic } from "@ai-sdk/anthropic"; import { Depot } from "@/depot";`;
  const stock = `defineTool({ description: "Count", effect: "read", inputSchema: z.object({ item: z.string() }),
    execute: (): object => ({ coils: 12, depot: Depot.Hull }) })`;
  const file = write(
    "app/agent.ts",
    agentSource(`model: anthropic("claude-opus-5"), tools: { stock: ${stock} }`, imports),
  );

  const env = { ANTHROPIC_BASE_URL: `${mock.url}/v1`, ANTHROPIC_API_KEY: undefined };
  const keyless = await keelson(["run", file, "How much rope?", "--id", "r"], env);
  expect(keyless).toMatchObject({ code: 3, stderr: "" });
  expect(keyless.stdout).toMatch(/MODEL_KEY_MISSING: .*ANTHROPIC_API_KEY/);

  const { code, stdout } = await keelson(["resume", file, "r"], { ...env, ANTHROPIC_API_KEY: "for-the-mock" });
  expect(code).toBe(0);
  expect(stdout).toContain('← stock {"coils":12,"depot":"Hull"}');
  expect(stdout).toContain("\n│ There are 12 coils of rope in the Hull depot.\n");
  expect(mock.getRequests()).toHaveLength(2);
});
