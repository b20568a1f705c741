import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Mutant } from "./mutant.ts";

const ROOT = join(import.meta.dirname, "../..");

export function sourceOf(file: string) {
  return readFileSync(join(ROOT, "src", file), "utf8");
}

/** The files that a mutant changes, with their new text. Throws if the source has moved from under an anchor. */
export function planted({ edits }: Pick<Mutant, "edits">, read = sourceOf) {
  const files = new Map<string, string>();
  for (const [file, from, to] of edits) {
    const pieces = (files.get(file) ?? read(file)).split(from);
    if (pieces.length !== 2) throw new Error(`its anchor occurs ${pieces.length - 1} times in src/${file}: ${from}`);
    files.set(file, pieces.join(to));
  }
  return files;
}

/** A throwaway copy of the source and the simulator. */
export class Copy {
  private readonly directory = mkdtempSync(join(tmpdir(), "keelson-mutants-"));

  constructor() {
    for (const path of ["src", "test/simulator", "package.json"]) {
      cpSync(join(ROOT, path), join(this.directory, path), { recursive: true });
    }
    symlinkSync(join(ROOT, "node_modules"), join(this.directory, "node_modules"), "junction");
  }

  /** Runs the simulator's command on the copy, with the mutant planted for just that long. */
  async simulate(mutant: Pick<Mutant, "edits">, args: readonly string[]) {
    const { directory } = this;
    const files = planted(mutant);
    for (const [file, text] of files) writeFileSync(join(directory, "src", file), text);
    // The cache spares each run from stripping the types of the unchanged files again.
    const env = { ...process.env, NODE_COMPILE_CACHE: join(directory, "cache") };
    const options = { cwd: directory, env, encoding: "utf8", maxBuffer: 2 ** 28, timeout: 600_000 } as const;
    const ended = await new Promise<{ status: number | null; stdout: string; stderr: string }>((resolve) => {
      const child = execFile(process.execPath, ["test/simulator/run.ts", ...args], options, (_, stdout, stderr) =>
        resolve({ status: child.exitCode, stdout, stderr }),
      );
    });
    for (const file of files.keys()) writeFileSync(join(directory, "src", file), sourceOf(file));
    return ended;
  }

  [Symbol.dispose]() {
    rmSync(this.directory, { recursive: true, force: true });
  }
}
