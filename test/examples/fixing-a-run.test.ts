// Follows docs/fixing-a-run.md, with the policies that the page shows.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { backtest } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { startPayments } from "../../examples/refund-desk/payments.ts";
import { project } from "../cli/support.ts";

const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const page = readFileSync(inRepository("docs/fixing-a-run.md"), "utf8");
const [bad, hasty, fixed] = [...page.matchAll(/```js\n(policy: .*?)```/gs)].map(([, policy]) => policy);
const [whileBad, whileHasty, whileFixed] = [...page.matchAll(/```text\n(.*?)```/gs)].map(([, text]) => text);

test("a bad run, its test, the fix, the backtest and the fork go as the page says", async () => {
  const bank = await startPayments(async () => {});
  onTestFinished(bank.close);
  const { path, keelson: run } = project();
  const keelson = (line: string, ...more: string[]) =>
    run([...line.split(" "), ...more], { PAYMENTS_URL: bank.url, ANTHROPIC_API_KEY: "" });
  const from = (name: string) => JSON.stringify(inRepository(`examples/refund-desk/${name}.ts`));
  const deploy = (policy: string, name = "agent.ts") => {
    const text = `import { allow, ask, defineAgent, deny } from "keelson";
      import { model } from ${from("model")};
      import { lookupOrder } from ${from("v1")};
      import { refund } from ${from("v2")};
      export default defineAgent({ name: "refund-desk", model, tools: { lookupOrder, refund }, ${policy} });`;
    writeFileSync(path(name), text);
    return path(name);
  };

  await keelson("run", inRepository("examples/refund-desk/v2.ts"), "Refund my kettle", "--id", "ticket-1");
  const [{ id }] = JSON.parse((await keelson("show ticket-1 --json")).stdout).pending;
  await keelson(`reject ticket-1 ${id}`);
  await keelson("resume", inRepository("examples/refund-desk/v2.ts"), "ticket-1");
  deploy(bad);
  await keelson("run agent.ts", "The lid is dented, please refund $15", "--id", "ticket-2");
  const shown = await keelson("show ticket-2");
  expect(shown.stdout).toContain(whileBad);

  const exported = (await keelson("export ticket-2")).stdout;
  const changedBy = async (policy: string, name: string) =>
    (await backtest({ agents: [(await import(deploy(policy, name))).default], export: exported })).changed;
  expect(await changedBy(bad, "bad.ts")).toEqual([]);
  expect(await changedBy(hasty, "hasty.ts")).toMatchObject([{ tool: "refund", was: "deny", now: "allow" }]);

  for (const [policy, output] of [
    [hasty, whileHasty],
    [fixed, whileFixed],
  ]) {
    deploy(policy);
    const { stdout, code } = await keelson("backtest agent.ts --since 30d");
    expect([stdout.slice(0, stdout.indexOf("\nBacktested")), code]).toEqual([output, 1]);
  }

  expect(bank.ledger).toEqual([]);
  const fork = async (id: string) => (await keelson(`fork ticket-2 agent.ts --turn 2 --id ${id}`)).stdout;
  expect(await fork("ticket-2-retry")).toContain("has completed");
  expect(await fork("once-more")).toContain("this would repeat a write");
  expect(bank.ledger).toMatchObject([{ orderId: "A-17", cents: 1_500 }]);
});
