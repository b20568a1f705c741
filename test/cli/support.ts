import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";
import { onTestFinished } from "vitest";
import { shellWord } from "../../src/cli/shell.ts";
import { ledgerAt } from "../support/ledger.ts";
import { spawnScript } from "../support/processes.ts";
import { openRuntime, until } from "../support/runtimes.ts";
import { scratchDirectory } from "../support/scratch.ts";

const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const BIN = inRepository("bin/keelson.js");
export const DESK = inRepository("test/cli/agents/desk.js");
export const TEAM = inRepository("test/cli/agents/team.js");

type Env = Record<string, string | undefined>;

const CLEAN: Env = {
  KEELSON_STORE: undefined,
  KEELSON_TENANT: undefined,
  NODE_ENV: undefined,
  KEELSON_DEBUG: undefined,
  FORCE_COLOR: undefined,
  TZ: "UTC",
};

/** A user's project with Keelson installed, and the ways in which they run it there. */
export function project() {
  const cwd = scratchDirectory();
  const path = (name: string) => join(cwd, name);
  mkdirSync(path("node_modules"));
  symlinkSync(inRepository(""), path("node_modules/keelson"));
  for (const name of ["zod", "@ai-sdk"])
    symlinkSync(inRepository(`node_modules/${name}`), path(`node_modules/${name}`));

  const start = (args: string[], env: Env = {}) => spawnScript(BIN, args, { cwd, env: { ...CLEAN, ...env } });
  const keelson = (args: string[], env?: Env, input: string | Buffer = "") => {
    const { child, ended } = start(args, env);
    child.stdin?.end(input);
    return ended;
  };
  const command = `${shellWord(process.execPath)} ${shellWord(BIN)}`;

  function launch(program: string, args: string[], env: Env) {
    const child = spawn(program, args, { cwd, env: { ...process.env, ...CLEAN, ...env } });
    let text = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (chunk) => {
        text += chunk;
      });
    }
    onTestFinished(() => void child.kill("SIGKILL"));
    return { child, text: () => text, ended: once(child, "close").then(([code]) => ({ code, text })) };
  }

  return {
    path,
    start,
    keelson,
    ledger: ledgerAt(path("ledger.jsonl")),
    notices: ledgerAt(path("notices.jsonl")),
    json: async (args: string[], env?: Env) => JSON.parse((await keelson([...args, "--json"], env)).stdout),
    /** The id of a run's first open request. */
    request: async (id: string) => JSON.parse((await keelson(["show", id, "--json"])).stdout).pending[0].id,
    /** The default store, opened in this process. */
    runtime: (agents = []) => openRuntime({ agents, store: path(".keelson/runs.db") }),
    write(name: string, content: string | Buffer) {
      mkdirSync(dirname(path(name)), { recursive: true });
      writeFileSync(path(name), content);
      return name;
    },
    /** Runs a line as it would be pasted into a shell. */
    shell: (line: string, env: Env = {}) =>
      launch("bash", ["-o", "pipefail", "-c", `keelson() { ${command} "$@"; }; ${line}`], env).ended,
    /** Runs a command on a real pseudo-terminal. */
    terminal(args: string[], env: Env = {}) {
      const line = `stty cols 200; exec ${command} ${args.map(shellWord).join(" ")}`;
      const { child, text, ended } = launch("script", ["-qec", line, "/dev/null"], { SHELL: "bash", ...env });
      const screen = () => stripVTControlCharacters(text()).replaceAll("\r", "");
      let seen = 0;
      const see = async (expected: string) => {
        await until(() => screen().includes(expected, seen));
        seen = screen().indexOf(expected, seen) + expected.length;
      };
      return { screen, see, ended, type: (keys: string) => child.stdin.write(keys) };
    },
  };
}

/** The first command of that name that the output tells the user to type. */
export function suggested(output: string, verb: string) {
  const line = output.split("\n").find((each) => each.startsWith(`  keelson ${verb} `));
  if (!line) throw new Error(`No ${verb} command in:\n${output}`);
  return line;
}

export const refundOf = (order: string) => ({ tool: "refund", input: { order, cents: 100 } });

/** An agent file whose `defineAgent` gets these settings. */
export function agentSource(settings: string, before = "") {
  return `import { defineAgent, defineTool } from "keelson";
import { scriptedModel } from "keelson/testing";
import { z } from "zod";
${before}
export default defineAgent({ name: "mine", model: scriptedModel(["Done."]), ${settings} });
`;
}
