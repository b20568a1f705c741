import { accessSync, chmodSync, constants, mkdtempSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const MEMORY = "/dev/shm";

/** Gives the run a temporary directory of its own. In memory, flushes cost nothing, and a SIGKILL loses no more. */
export default function setup() {
  const directory = mkdtempSync(join(!process.env.TMPDIR && memoryWillDo() ? MEMORY : tmpdir(), "keelson-"));
  // Under root, PostgreSQL runs as nobody.
  chmodSync(directory, 0o755);
  process.env.TMPDIR = directory;
  process.env.KEELSON_TEST_TEMPLATE = join(directory, "postgres-template");
  return () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
}

/** A container's is often small, and may not hold programs. */
function memoryWillDo(): boolean {
  const program = join(MEMORY, `keelson-probe-${process.pid}`);
  try {
    writeFileSync(program, "", { mode: 0o700, flag: "wx" });
    try {
      accessSync(program, constants.X_OK);
    } finally {
      rmSync(program);
    }
    const { bavail, bsize } = statfsSync(MEMORY);
    return bavail * bsize > 3 * 2 ** 30;
  } catch {
    return false;
  }
}
