import { memoryStore } from "keelson";
import { expect, test } from "vitest";
import { wrapped } from "../runtime/kit.ts";
import { until } from "../support/runtimes.ts";
import { pay } from "./family.ts";
import { site } from "./support.ts";

test("a child that ended and was quarantined, whose parent is then cancelled, lets both end once it is restored", async () => {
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
  expect((await store.load((await child()).id)).inbox).not.toEqual([]);
  damaged = false;
  expect((await runtime.resume((await child()).id)).status).toBe("completed");

  await until(async () => (await runtime.get("top")).status === "cancelled");
  await until(async () => (await child()).leaseUntil === null);
  expect(await child()).toMatchObject({ status: "completed", quarantine: null });
  expect(did("paid")).toEqual(["paid 1"]);
});
