import { createHash } from "node:crypto";
import { copyFileSync, readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { onEachDatabase, openRuntime } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { refundDesk } from "./format-1-agent.ts";

const fixture = (name: string) => new URL(`../fixtures/format-1/${name}`, import.meta.url);
const exported = readFileSync(fixture("runs.jsonl"), "utf8");

async function expectAllToGoOn(store: string, text?: string) {
  const pay = vi.fn(() => "paid");
  const runtime = await openRuntime({ agents: [refundDesk(pay)], store });
  if (text) await runtime.import(text);
  expect(await runtime.verify()).toEqual({ ok: true, total: 5, problems: [] });
  const { runs } = await runtime.list({ labels: { format: "1" } });
  expect(Object.fromEntries(runs.map(({ id, status }) => [id, status]))).toEqual({
    completed: "completed",
    waiting: "waiting",
    approved: "ready",
    suspended: "suspended",
    uncertain: "uncertain",
  });

  // A live run arrives marked.
  if (text) expect((await runtime.confirmRestore({ lossless: true })).cleared).toHaveLength(4);
  const pendingIn = (id) => runs.find((run) => run.id === id).pending[0];
  await runtime.approve("waiting", pendingIn("waiting").id);
  await runtime.resolve("uncertain", pendingIn("uncertain").id, { happened: true });
  for (const { id, task, status } of runs) {
    if (status !== "suspended") await runtime.resume(id);
    await runtime.send(id, "Thanks.", { id: "m1" });
    const { result, decision } = await runtime.resume(id);
    expect({ result, decision }, id).toEqual({ result: { refunded: Number(task) }, decision: undefined });
  }
  expect(pay.mock.calls.map(([{ cents }]) => cents).sort()).toEqual([5_000, 6_000]);
}

test("a request that was left open in format 1 can be edited", async () => {
  const pay = vi.fn(() => "paid");
  const runtime = await openRuntime({ agents: [refundDesk(pay)], store: scratchPath() });
  await runtime.import(exported);
  await runtime.confirmRestore({ lossless: true });
  const [{ id }] = (await runtime.get("waiting")).pending;
  await runtime.approve("waiting", id, { by: "ann", input: { cents: 2_000 } });
  expect((await runtime.resume("waiting")).state).toEqual({ refunded: 2_000 });
  expect(pay).toHaveBeenCalledOnce();
});

test("the runs in a SQLite file of format 1 go on, with no change found and no write repeated", async () => {
  const store = scratchPath();
  copyFileSync(fixture("runs.db"), store);
  await expectAllToGoOn(store);
});

onEachDatabase((freshStore) => {
  test("so do the runs in an export of format 1", () => expectAllToGoOn(freshStore(), exported));
});

test("an export can be checked with SHA-256 alone, as docs/journal.md says", () => {
  const sha256 = (text) => createHash("sha256").update(text).digest("hex");
  let [seq, digest, runs] = [0, null, 0];
  for (const line of exported.trimEnd().split(/\r?\n/)) {
    const value = JSON.parse(line);
    if (value.end) {
      expect(value).toMatchObject({
        end: { seq, digest },
        seal: sha256(`${digest} ${value.moved} ${value.part} ${value.parts}`).slice(0, 16),
      });
      [seq, digest, runs] = [0, null, runs + 1];
    } else {
      expect(value).toMatchObject({ format: 1, seq: ++seq, prev: digest });
      digest = sha256(line);
    }
  }
  expect(runs).toBe(5);
});
