import { memoryStore } from "keelson";
import { expect, test } from "vitest";
import { wrapped } from "../runtime/kit.ts";
import { until } from "../support/runtimes.ts";
import { pay } from "./family.ts";
import { site } from "./support.ts";

test("a child that ended and was quarantined, whose parent is then cancelled, leaves its write in doubt on the parent", async () => {
  const store = memoryStore();
  let damaged = false;
  let mute = true;
  const flaky = wrapped(store, {
    async load(id, after, page) {
      const stored = await store.load(id, after, page);
      return damaged && id !== "top" && stored.commits?.length
        ? { ...stored, commits: stored.commits.slice(1) }
        : stored;
    },
    // The parent never hears of the child's end, so the child stays due.
    post: (id, item) => (mute && id === "top" ? Promise.reject(new Error("lost")) : store.post(id, item)),
  });
  const { deploy, did } = site(flaky, { childScript: [pay(1), "paid"] });
  const { runtime, boss } = await deploy({}, { leaseMs: 200, onLog() {} });
  const child = async () => (await store.list({ parent: "top", limit: 1 })).rows[0];
  await runtime.start(boss, "go", { id: "top" });
  void runtime.work();
  await until(async () => (await child())?.status === "completed");
  damaged = true;
  await until(async () => (await child()).quarantine);

  mute = false;
  await runtime.cancel("top");
  damaged = false;
  expect(await runtime.resume((await child()).id)).toMatchObject({ status: "cancelled", readable: false });

  const pending = await until(async () => (await runtime.get("top")).pending[0]);
  expect(pending.kind).toBe("uncertain");
  await runtime.resolve("top", pending.id, { happened: true, output: "paid" });
  await until(async () => (await runtime.get("top")).status === "cancelled");
  expect(did("paid")).toEqual(["paid 1"]);
});
