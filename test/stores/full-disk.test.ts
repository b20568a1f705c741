import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { BIN } from "../cli/support.ts";
import { scratchDirectory } from "../support/scratch.ts";
import { canMakeDisk, smallDisk } from "../support/small-disk.ts";
import { inProcess } from "./support.ts";

const MB = 1024 * 1024;

async function storeOnSmallDisk(megabytes: number) {
  const { directory, through } = await smallDisk(megabytes);
  const path = join(directory, "runs.db");
  const [program, ...args] = through;
  const run = async (...command: string[]) => (await promisify(execFile)(program, [...args, ...command])).stdout;
  const prelude = `
    import { createRuntime } from "keelson";
    import { officeAt } from ${JSON.stringify(new URL("../fleet/office.ts", import.meta.url).href)};
    const { clerk } = officeAt(${JSON.stringify(scratchDirectory())});
    const open = () => createRuntime({ agents: [clerk], store: location, onLog: () => {} });
    async function fill(runtime) {
      for (;;) await runtime.run(clerk, "done " + "x".repeat(200_000));
    }`;
  return {
    path,
    run,
    keelson: (...words: string[]) => run(process.execPath, BIN, ...words, "--store", path, "--json").then(JSON.parse),
    /** As another program's logs would. */
    takeTheRest: () => expect(run("sh", "-c", 'cat /dev/zero >> "$0"', join(directory, "logs"))).rejects.toThrow(),
    freeBytes: async () => Number((await run("df", "-B1", "--output=avail", directory)).split("\n")[1]),
    async script(text: string) {
      const { stdout, stderr } = await inProcess(prelude + text, path, { through }).ended;
      expect(stderr).toBe("");
      return stdout.trim();
    },
  };
}

const WORKS_AGAIN = `
  const runtime = await open();
  console.log((await runtime.run(clerk, "pay done " + "x".repeat(200_000))).status, (await runtime.verify()).ok);`;

describe.skipIf(!canMakeDisk())("on a full disk", () => {
  test("the process that filled it can prune, with its worker running, and then goes on", async () => {
    const { script } = await storeOnSmallDisk(6);
    const output = await script(`
      const runtime = await open();
      void runtime.work();
      await fill(runtime).catch(({ code }) => console.log(code));
      console.log((await runtime.prune({ olderThanMs: 0 })).total > 5);
      console.log((await runtime.run(clerk, "pay done " + "x".repeat(200_000))).status, runtime.health().ok);
      await runtime.close();`);
    expect(output).toBe("STORE_FULL\ntrue\ncompleted true");
  });

  test("the CLI can prune what a killed process left in its log, and the disk gets the space back", async () => {
    const { script, keelson, takeTheRest, freeBytes } = await storeOnSmallDisk(16);
    const killed = `
      const runtime = await open();
      for (let n = 0; n < 20; n++) await runtime.run(clerk, "done " + "x".repeat(200_000));
      process.kill(process.pid, 9);`;
    await script(killed);
    await takeTheRest();
    expect(await keelson("prune", "--older-than", "0s", "--yes")).toMatchObject({ total: 20 });
    expect(await freeBytes()).toBeGreaterThan(4 * MB);
    expect(await script(WORKS_AGAIN)).toBe("completed true");
  });

  test("the CLI can list, and delete a run far larger than the reserve, with no log and no mark file", async () => {
    const { script, keelson, run, path, takeTheRest, freeBytes } = await storeOnSmallDisk(32);
    await script(`
      const runtime = await open();
      await runtime.run(clerk, "done", { id: "kept" });
      await runtime.close();
      const store = await openStore(location);
      const commits = ["y".repeat(3_000_000), ...Array(2_000).fill("z".repeat(1_500))];
      const start = { status: "waiting", due: false };
      await new Kit(store).add("big", { parent: "parent", commits, head: { seq: 2_001, digest: "d" }, start });
      await store.close();
      const again = await open();
      await again.run(clerk, "deputy:done done", { id: "parent" });
      await again.run(clerk, "rest", { id: "waits" });
      const last = await openStore(location);
      await new Kit(last).add("small", { parent: "waits", start });
      await last.close();
      await again.close();`);
    await run("rm", `${path}-mark`);
    await takeTheRest();
    expect(JSON.stringify(await keelson("list"))).toContain('"kept"');
    await takeTheRest();
    // It frees nothing, and its parent must still be told.
    await keelson("delete", "small", "--force", "--yes");
    await takeTheRest();
    await keelson("delete", "parent", "--yes");
    expect(await freeBytes()).toBeGreaterThan(5 * MB);
    const left = await script(`
      const { DatabaseSync } = process.getBuiltinModule("node:sqlite");
      const db = new DatabaseSync(location);
      console.log(await new Kit(await openStore(location)).list(), db.prepare("PRAGMA integrity_check").get().integrity_check);`);
    expect(left).toBe("[ 'waits', 'kept' ] ok");
  });
});
