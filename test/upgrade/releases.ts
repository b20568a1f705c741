// Other releases of Keelson, and processes that run them.
import { execFileSync, spawnSync } from "node:child_process";
import { hash } from "node:crypto";
import { cpSync, existsSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { expect } from "vitest";
import { planted } from "../mutants/copy.ts";
import { spawnScript } from "../support/processes.ts";
import { until } from "../support/runtimes.ts";
import { scratchDirectory } from "../support/scratch.ts";

const ROOT = join(import.meta.dirname, "../..");
const RELEASE_0_1 = "f13e40ab45cf2d136f7b7cd81718263cb0e18e24";

/** Where a release's entry points are, and how their names end. */
export type Release = { readonly directory: string; readonly extension: "js" | "ts" };

export const TODAY: Release = { directory: join(ROOT, "src"), extension: "ts" };

/** Whether `release01` can work. It says why not, and throws instead under CI=true. */
export function hasHistory(): boolean {
  if (spawnSync("git", ["cat-file", "-e", `${RELEASE_0_1}^{commit}`], { cwd: ROOT }).status === 0) return true;
  const why = `The upgrade tests build release 0.1.0 from commit ${RELEASE_0_1}, which this checkout lacks. Use a full git clone, or run git fetch --unshallow.`;
  if (process.env.CI === "true") throw new Error(why);
  console.warn(`Skipping: ${why}`);
  return false;
}

/** Release 0.1.0, built from git history with this checkout's dependencies. The build is kept in the temporary directory. */
export function release01(): Release {
  const home = join(tmpdir(), `keelson-0.1.0-${hash("sha256", ROOT + RELEASE_0_1).slice(0, 12)}`);
  const built = { directory: join(home, "dist"), extension: "js" } as const;
  if (existsSync(home)) return built;

  const cwd = mkdtempSync(`${home}-building-`);
  try {
    execFileSync("git", ["archive", "--output", join(cwd, "source.tar"), RELEASE_0_1], { cwd: ROOT });
    execFileSync("tar", ["-xf", "source.tar"], { cwd });
    symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"), "junction");
    const PATH = [join(ROOT, "node_modules/.bin"), process.env.PATH].join(delimiter);
    execFileSync(process.execPath, ["scripts/build.js"], {
      cwd,
      env: { ...process.env, PATH, NODE_ENV: "production" },
    });
    renameSync(cwd, home);
  } catch (error) {
    // Another process may have finished the same build first.
    if (!existsSync(home)) throw error;
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
  return built;
}

/** Today's source with some edits, which stands for a later release. */
export function releaseWith(edits: Parameters<typeof planted>[0]["edits"]): Release {
  const home = scratchDirectory();
  for (const path of ["src", "package.json"]) cpSync(join(ROOT, path), join(home, path), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(home, "node_modules"), "junction");
  for (const [file, text] of planted({ edits })) writeFileSync(join(home, "src", file), text);
  return { directory: join(home, "src"), extension: "ts" };
}

/** Starts a process of the release that does one of the jobs in process.ts. */
export function spawnJob(release: Release, job: string, site: { store: string; directory: string }) {
  const { store, directory } = site;
  const spawned = spawnScript(new URL("process.ts", import.meta.url), [
    JSON.stringify({ release, job, store, directory }),
  ]);
  const { child, output, ended } = spawned;
  return {
    ...spawned,
    /** Waits for the process to report under this name, and gives what it reported. */
    async says(name: string) {
      const found = () =>
        output.stdout
          .split("\n")
          .slice(0, -1)
          .find((line) => line.startsWith(`${name} `));
      await Promise.race([until(found), ended]);
      expect(found(), output.stderr).toBeDefined();
      return JSON.parse(found().slice(name.length));
    },
    async kill() {
      child.kill("SIGKILL");
      await ended;
    },
  };
}
