import { allow, ask, defineAgent, defineTool, deny } from "keelson";
import { scriptedModel } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { serveConsole } from "../../src/console/serve.ts";
import { openRuntime } from "../support/runtimes.ts";
import { inChromium } from "./browser.ts";
import { freshStore } from "./store.ts";

const RECEIPT = z
  .object({
    reference: z.string().regex(/^re_\d+$/),
    amount: z.number().positive(),
    items: z.int(),
    memo: z.string().nullable(),
  })
  .refine(({ amount }) => amount <= 900, "The amount is more than was asked for");

/** No worker runs: a test has the agent go on with `resume`. The task `ask` needs approval, and any other loses its answer. */
async function openBank(outputSchema: z.ZodType = RECEIPT) {
  const paid: unknown[] = [];
  const payment = {
    description: "Pays a customer",
    inputSchema: z.object({
      to: z.object({ name: z.string(), email: z.email() }),
      dollars: z.number().positive(),
      speed: z.enum(["normal", "express"]),
      note: z.string(),
    }),
    outputSchema,
    timeoutMs: 200,
    key: ({ to }) => to.email,
    execute(input) {
      paid.push(input);
      if (input.note === "lost") throw new Error("The connection was reset");
      return { reference: "re_1", amount: input.dollars, items: 1, memo: null };
    },
  };
  const terms = { reason: "It is a large payment." };
  const bank = {
    name: "bank",
    model: scriptedModel(({ turn, prompt, results }) => {
      if (turn > 0) return JSON.stringify(results.at(-1)?.value);
      const note = JSON.stringify(prompt).includes('"ask"') ? " as it was " : "lost";
      const input = { to: { name: "Kim", email: "kim@example.com" }, dollars: 900, speed: "normal", note };
      return { calls: [{ tool: "pay", input }] };
    }),
    limits: { settleMs: 0 },
    policy: {
      version: "v1",
      load: async () => ({ ...terms }),
      authorize({ call: { input }, facts }) {
        if (input.dollars > 1_000) return deny("Nothing over $1,000 is paid.");
        return input.note === "lost" ? allow() : ask(facts.reason);
      },
    },
  };
  const agent = defineAgent({ ...bank, tools: { pay: defineTool(payment) } });
  const store = freshStore();
  const worker = await openRuntime({ agents: [agent], store });
  const runtime = await openRuntime({ store });
  let served: Awaited<ReturnType<typeof serveConsole>>;
  async function serve(by: string, port?: number) {
    served = await serveConsole({ runtime, by, port });
    onTestFinished(served.close);
    return served.url;
  }
  /** Stops the latest server, and gives a function that starts another in its place. */
  async function stop(by: string) {
    await served.close();
    return () => serve(by, Number(new URL(served.url).port));
  }
  const start = async (task: string) =>
    `#/runs/r/requests/${(await worker.run(agent, task, { id: "r" })).pending[0].id}`;
  /** Gives a worker whose tool takes the amount in hundreds. */
  function deployHundreds() {
    const migrate = (input) => ({ ...input, dollars: input.dollars / 100 });
    const pay = defineTool({ ...payment, version: 2, migrations: { 2: { from: payment.inputSchema, migrate } } });
    return openRuntime({ agents: [defineAgent({ ...bank, tools: { pay } })], store });
  }
  return { worker, paid, terms, serve, stop, start, deployHundreds };
}

inChromium((open) => {
  test("a result is typed in plain fields, is shown back, and is kept if the tool's own rule refuses it", async () => {
    const { worker, paid, serve, start } = await openBank();
    const { page, button, follow, shows } = await open((await serve("ann")) + (await start("lose it")));
    const fill = async (texts: object) => {
      for (const [label, text] of Object.entries(texts)) await page.getByLabel(label).fill(text);
      await button("Review this answer").click();
    };
    await page.getByLabel("Yes, it happened").check();
    await fill({ Reference: "4711", Amount: "1,250", Items: "1.000" });
    await shows("It must begin with “re_”.");
    await shows("This can be read in two ways. Write 1250, or 1,2500");
    await shows("Write a whole number");
    expect(await page.locator(":focus").getAttribute("aria-invalid")).toBe("true");

    await fill({ Reference: "re_4711", Amount: "1250", Items: "1" });
    await button("Record that it happened").click();
    await shows("Your result is not checked yet");
    expect((await worker.resume("r")).status).toBe("blocked");
    await shows("Your result was not accepted");
    await shows(/^The amount is more than was asked for\.$/);
    expect(await page.locator(".notice.good").count()).toBe(0);

    await follow("Correct the result");
    await shows("What was wrong with the result");
    expect(await page.getByLabel("Reference").inputValue()).toBe("re_4711");
    await fill({ Amount: "12,50" });
    await shows("Is this the result that you found?");
    expect(await page.locator(".confirmation dd").allTextContents()).toEqual(["re_4711", "12.5", "1", "none"]);
    await button("Record that it happened").click();
    await shows("Your result is not checked yet");
    const { result } = await worker.resume("r");
    expect(JSON.parse(result)).toEqual({ reference: "re_4711", amount: 12.5, items: 1, memo: null });
    await shows("Recorded as done");
    expect(paid).toHaveLength(1);
    await expect.poll(() => page.evaluate(() => Object.keys(sessionStorage).join())).not.toContain("draft");
  });

  test("Down and Enter record nothing, and whoever settles second learns who said what", async () => {
    const { worker, paid, serve, start } = await openBank(z.string());
    const request = await start("lose it");
    const bob = await open((await serve("bob")) + request);
    await bob.page.getByLabel("Yes, it happened").check();
    for (const key of ["ArrowDown", "Enter", "Enter"]) await bob.page.keyboard.press(key);
    await bob.shows("Are you sure that it did not happen?");
    await bob.button("Record that it did not happen").click({ trial: true });
    await bob.page.keyboard.press("Enter");
    expect((await worker.resume("r")).status).toBe("uncertain");
    let clicked = false;
    await bob.page.route("**/api/**", (route) => {
      clicked ||= route.request().method() === "POST";
      return clicked ? route.continue() : route.abort();
    });

    const ann = await open((await serve("ann")) + request);
    await ann.page.getByLabel("Yes, it happened").check();
    await ann.page.getByLabel("What was the result?").fill("re_77");
    await ann.button("Review this answer").click();
    await ann.button("Record that it happened").click();
    await ann.shows("Your result is not checked yet");

    await bob.button("Record that it did not happen").click();
    await bob.shows("Someone answered first");
    await bob.shows("ann said that it happened");
    expect((await worker.resume("r")).result).toBe('"re_77"');
    await bob.page.reload();
    await bob.shows("ann said that it happened");
    await bob.shows("re_77");
    expect(paid).toHaveLength(1);
  });

  test("an edit is shown back, survives a restart and new terms, and leaves the request open if it is refused", async () => {
    const { worker, paid, terms, serve, stop, start } = await openBank();
    const { page, button, follow, shows } = await open((await serve("ann")) + (await start("ask")));
    await button("Edit…").click();
    await shows("What should be sent instead");
    expect((await page.locator(".field label").allInnerTexts()).join().replaceAll(" ", "")).toBe(
      "Name,Email,Dollars,Speed,Note",
    );
    await page.getByLabel("Email").fill("kim");
    await page.getByLabel("Dollars").fill("5000");
    await button("Review the changes").click();
    await shows("Write an email address");
    await page.getByLabel("Email").fill("kim@example.com");

    const restart = await stop("ann");
    await button("Review the changes").click();
    await button("Approve with these changes").click();
    await shows("This may not have been recorded");
    await page.goto((await restart()) + new URL(page.url()).hash);
    await shows("What should be sent instead");
    terms.reason = "It is over today's limit.";
    await worker.resume("r");
    await follow("Review the new request");
    await shows("Asked again");
    expect(await page.getByLabel("Dollars").inputValue()).toBe("5000");

    await button("Review the changes").click();
    await button("Approve with these changes").click();
    await shows("Your changes are recorded, and not checked yet");
    expect((await worker.resume("r")).status).toBe("waiting");
    await shows("The changes by ann were refused");
    await shows("Nothing over $1,000 is paid.");
    expect(await page.getByLabel("Dollars").inputValue()).toBe("5000");

    await page.getByLabel("Dollars").fill("90,5");
    await page.getByLabel("Speed").selectOption("express");
    await button("Review the changes").click();
    await shows("Approve it with these changes?");
    expect(await page.locator(".edits td").allTextContents()).toEqual(["900", "90.5", "normal", "express"]);
    expect(paid).toEqual([]);
    await button("Approve with these changes").click();
    await shows("not checked yet");
    await worker.resume("r");
    await shows("Your changes were accepted");
    expect(paid).toEqual([
      { to: { name: "Kim", email: "kim@example.com" }, dollars: 90.5, speed: "express", note: " as it was " },
    ]);
  });

  test("what was typed in a tool's old units is not offered for its new ones", async () => {
    const { serve, start, deployHundreds } = await openBank();
    const { page, button, follow, shows } = await open((await serve("ann")) + (await start("ask")));
    await button("Edit…").click();
    await page.getByLabel("Dollars").fill("300");
    await (await deployHundreds()).resume("r");
    await follow("Review the new request");
    await shows("Asked again");
    await button("Edit…").click();
    expect(await page.getByLabel("Dollars").inputValue()).toBe("9");
  });
});
