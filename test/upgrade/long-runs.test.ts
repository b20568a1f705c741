import { beforeAll, describe, expect, test } from "vitest";
import { Format1Duplicates } from "../../src/core/state/format-1-duplicates.ts";
import { metered } from "../growth/kit.ts";
import { entriesOf, storeAt } from "../runtime/kit.ts";
import { onEachDatabase } from "../support/runtimes.ts";
import { scratchPath } from "../support/scratch.ts";
import { hasHistory, type Release, release01, spawnJob } from "./releases.ts";
import { siteAt } from "./site.ts";

describe.skipIf(!hasHistory())("a chat of release 0.1.0", () => {
  let old: Release;
  beforeAll(() => {
    old = release01();
  });

  async function madeBy(job: string, location = scratchPath(), version = 1) {
    const site = siteAt(location);
    const maker = spawnJob(old, job, site);
    await maker.ended;
    expect(maker.child.exitCode, maker.output.stderr).toBe(0);
    const { store, meter } = metered(await storeAt(location));
    return { site, store, meter, deploy: () => site.deploy({ agents: [site.chat(version)], store }) };
  }

  onEachDatabase((freshStore) => {
    test("gains a snapshot with its next commits, is then read from there, and repeats no keyed write", async () => {
      const { site, store, meter, deploy } = await madeBy("make a long chat", freshStore());
      const runtime = await deploy();
      expect(await entriesOf(runtime, "duplicate", "chat")).toHaveLength(30);
      expect(await entriesOf(runtime, "summary", "chat")).not.toEqual([]);
      const { commits } = await store.load("chat");
      await runtime.send("chat", "Hello again.");
      await runtime.resume("chat");
      const next = await store.load("chat", 0, { bytes: 1, snapshot: commits.length + 1 });
      expect(next.snapshot?.seq).toBe(commits.length + 1);

      const later = await deploy();
      meter.bytes = 0;
      expect((await later.get("chat")).status).toBe("suspended");
      expect(meter.bytes).toBeLessThan(commits.join("").length / 10);
      await later.send("chat", '[["refund", "long 0"], ["refund", "long 29"]]');
      expect((await later.resume("chat")).status).toBe("suspended");
      const result = { output: "receipt ".repeat(400) };
      expect((await entriesOf(later, "duplicate", "chat")).slice(30)).toMatchObject([{ result }, { result }]);
      expect(site.paid()).toHaveLength(30);
      expect(await later.verify()).toEqual({ ok: true, total: 1, problems: [] });
    });

    test("that it imported still counts each message id once", async () => {
      const runtime = await (await madeBy("import a chat", freshStore())).deploy();
      for (const id of ["m1", "m2", "m3", "m4"]) await runtime.send("chat", "Once more.", { id });
      expect((await runtime.resume("chat")).status).toBe("suspended");
      expect((await entriesOf(runtime, "message", "chat")).map(({ id }) => id)).toEqual(["m1", "m2", "m3", "m4"]);
    });
  });

  test("opens after it reran evidence that a removed tool's results had come after", async () => {
    const runtime = await (await madeBy("rerun old evidence", undefined, 2)).deploy();
    expect(await runtime.verify()).toEqual({ ok: true, total: 1, problems: [] });
    expect(await entriesOf(runtime, "recheck", "chat")).toMatchObject([{ calls: [{ tool: "look" }] }]);
  });
});

test("a format 1 commit that repeats more results than the caches hold fetches each once", () => {
  const entries = [{ kind: "observed", call: 0, output: "x".repeat(9_000_000) }];
  const headAt = (seq) => ({ seq, digest: `d${seq}` });
  const fetched = [];
  const duplicates = new Format1Duplicates(({ seq }) => {
    if (fetched.at(-1) !== seq) throw seq;
    return { entries };
  });
  const turns = [1, 2, 3];
  for (const turn of turns) {
    const calls = [{ turn, index: 0, tool: "pay", attempt: { intent: { key: `${turn}` } } }];
    duplicates.complete({ turn: { calls } }, entries[0], { head: headAt(turn), at: 0 });
  }
  const commit = { entries: turns.map((turn) => ({ kind: "duplicate", key: `${turn}` })) };
  for (let tries = 0; tries < 10; tries++) {
    try {
      duplicates.prepare(headAt(4), commit, 0);
    } catch (seq) {
      fetched.push(seq);
    }
  }
  expect(fetched).toEqual(turns);
});
