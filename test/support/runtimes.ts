import { createRuntime, type RuntimeOptions } from "keelson";
import { afterAll, beforeAll, describe, onTestFinished, vi } from "vitest";
import { hasPostgres, type TestPostgres, testPostgres } from "./postgres.ts";
import { scratchPath } from "./scratch.ts";
import { FULL_SIZE } from "./size.ts";

/** A quiet runtime, on a new SQLite file unless given a store, that is closed after the test. */
export async function openRuntime(options: RuntimeOptions) {
  const runtime = await createRuntime({ onLog: () => {}, ...options, store: options.store ?? scratchPath() });
  onTestFinished(() => runtime.close());
  return runtime;
}

/** Declares the same tests on SQLite and, at full size, on PostgreSQL. `freshStore` gives an unused location. */
export function onEachDatabase(tests: DatabaseTests) {
  describe("on SQLite", () => tests(() => scratchPath(), "SQLite"));
  if (FULL_SIZE) onPostgres(tests);
}

type DatabaseTests = (freshStore: () => string, database: "SQLite" | "PostgreSQL") => void;

function onPostgres(tests: DatabaseTests) {
  describe.skipIf(!hasPostgres())("on PostgreSQL", () => {
    let server: TestPostgres;
    beforeAll(async () => {
      server = await testPostgres();
    });
    afterAll(() => server.close());
    tests(() => server.freshUrl(), "PostgreSQL");
  });
}

/** Waits, for as long as a loaded machine may need, until the condition gives something truthy. */
export function until<T>(condition: () => T | Promise<T>) {
  return vi.waitUntil(condition, { timeout: 45_000, interval: 20 });
}
