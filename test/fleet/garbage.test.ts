import { setImmediate } from "node:timers/promises";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { Garbage } from "../../src/runtime/fleet/garbage.ts";

test("large runs that were let go are collected, and no context gains a gc", async () => {
  const before = runInNewContext("typeof gc");
  const dropped = new WeakRef({});
  await setImmediate();
  const garbage = new Garbage();
  garbage.add(20_000_000);
  garbage.add(20_000_000);
  expect([dropped.deref(), runInNewContext("typeof gc")]).toEqual([undefined, before]);
});
