import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { FULL_SIZE } from "./test/support/size.ts";

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url)).replaceAll("\\", "/");
const under = (path: string): RegExp => new RegExp(here(path).replace(/[^\w/]/g, "\\$&"));

/** These change or measure their whole process, so each gets a new one. All other files share their worker's. */
const ALONE = [
  "test/simulator/*.test.ts",
  "test/fuzz/*.test.ts",
  "test/models/tracing.test.ts",
  "test/fleet/garbage.test.ts",
];
/** These take long, so they run only at full size. */
const FULL_ONLY = ["test/console/{run-page,forms,inbox,hosted}.test.ts", "test/examples/*.test.ts"];
const SLOW =
  /\/test\/(simulator|mutants|fuzz|package|examples|console|upgrade|crash|cli)\/|conformance|workers|outages/;

/** Slow files start early, so that none is left to run alone at the end. A new checkout has no timings to go by. */
class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    // A worker is kept only if the next file is of its project, so the projects stay apart.
    const rank = ({ project, moduleId }: TestSpecification) =>
      project.name === "alone" ? 0 : SLOW.test(moduleId) ? 1 : 2;
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  resolve: {
    alias: [
      { find: /^keelson$/, replacement: here("src/index.ts") },
      { find: /^keelson\/(\w+)$/, replacement: here("src/$1/index.ts") },
    ],
  },
  test: {
    projects: [
      { extends: true, test: { name: "alone", include: ALONE } },
      {
        extends: true,
        test: {
          name: "shared",
          include: ["test/**/*.test.ts"],
          exclude: FULL_SIZE ? ALONE : [...ALONE, ...FULL_ONLY],
          isolate: false,
        },
      },
    ],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Many tests wait on other processes, so even two cores have room for more than two.
    maxWorkers: Math.max(4, availableParallelism()),
    sequence: { sequencer: SlowFirst },
    // Node itself loads these, which is quicker, and the source stays warm from one file of a worker to the next.
    server: { deps: { external: [under("src/"), /\/test\/simulator\/(?!.*\.test\.ts)/] } },
    setupFiles: "test/support/before-file.ts",
    globalSetup: "test/support/before-run.ts",
    env: { NODE_COMPILE_CACHE: here("node_modules/.cache/node") },
  },
});
