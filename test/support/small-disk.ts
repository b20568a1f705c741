import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import { scratchDirectory } from "./scratch.ts";

const UNSHARE = ["--user", "--map-root-user", "--mount"];

/** Whether this user may mount a file system that only its own processes see, as Linux usually allows. */
export function canMakeDisk(): boolean {
  if (spawnSync("unshare", [...UNSHARE, "true"]).status === 0) return true;
  process.stderr.write("Skipping the tests that need a small disk: unshare cannot make a mount namespace here.\n");
  return false;
}

/** A directory on a file system of its own, which lasts for the test. `through` runs a command where it is mounted. */
export async function smallDisk(megabytes: number) {
  const directory = scratchDirectory();
  const script = `mount -t tmpfs -o size=${megabytes}m tmpfs "$0" && echo mounted && exec cat`;
  const holder = spawn("unshare", [...UNSHARE, "sh", "-c", script, directory], { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void holder.kill("SIGKILL"));
  await Promise.race([
    once(holder.stdout, "data"),
    once(holder, "exit").then(() => Promise.reject(new Error("The small disk could not be mounted."))),
  ]);
  return {
    directory,
    through: [
      "nsenter",
      `--target=${holder.pid}`,
      "--user",
      "--mount",
      "--preserve-credentials",
      `--wd=${process.cwd()}`,
    ],
  };
}
