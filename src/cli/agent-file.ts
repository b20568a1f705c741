import { isUtf8 } from "node:buffer";
import { readFile, stat } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { createJiti } from "jiti";
import { compile } from "../agent/compile.ts";
import { type Agent, isAgent } from "../agent/config.ts";
import type { Budget } from "../journal/terms.ts";
import type { RuntimeOptions } from "../runtime/api.ts";
import { HANDLER_NAMES, type Handlers, handlersIn } from "../runtime/driver/handlers.ts";
import { KeelsonError, messageOf } from "../util/errors.ts";
import { usageError } from "./exit.ts";
import { givenText, valueFor, whyUnreadable } from "./input.ts";

export type AgentFile = {
  readonly path: string;
  readonly agents: readonly Agent[];
  readonly handlers: Handlers;
};

const OWN_CODE = fileURLToPath(new URL("..", import.meta.url));

/** Runs the file, and gives the agents that it exports, singly or in a list. */
export async function loadAgentFile(path: string): Promise<AgentFile> {
  const invalid = (problem: string): KeelsonError => new KeelsonError("AGENT_FILE_INVALID", `${path} ${problem}.`);
  const source = await readFile(path).catch((thrown) => {
    const message = `The agent file ${path} ${whyUnreadable(thrown)}. Give the path of the module that exports your agent.`;
    throw new KeelsonError("AGENT_FILE_NOT_FOUND", message);
  });
  if (!isUtf8(source)) throw invalid("is not UTF-8 text. Save it as UTF-8");

  await loadEnvironment(join(dirname(path), ".env"));
  const exported = await importFile(path);
  // A CommonJS module's exports arrive as its default.
  const members = { ...(isAgent(exported.default) ? {} : (exported.default as object)), ...exported };
  const agents = [...new Set(Object.values(members).flat().filter(isAgent))];
  if (agents.length === 0) throw invalid("exports no agent. Add `export default defineAgent({ … })`");
  const handlers = handlersIn(members as Handlers);
  const stray = HANDLER_NAMES.find((name) => !["undefined", "function"].includes(typeof handlers[name]));
  if (stray) throw invalid(`exports an ${stray} that is not a function`);
  const twin = agents.find(({ name }, at) => agents.findIndex((other) => other.name === name) < at);
  if (twin) throw invalid(`exports two agents named ${twin.name}. Export one, or give each its own name`);
  return { path, agents, handlers };
}

/** A variable that is already set keeps its value. */
async function loadEnvironment(path: string): Promise<void> {
  const found = await stat(path).catch(() => undefined);
  // Python's virtual environments often have this name.
  if (!found || found.isDirectory()) return;
  try {
    process.loadEnvFile(path);
  } catch (cause) {
    const message = `${path}, beside the agent file, cannot be read. Let this user read it, or remove it.`;
    throw new KeelsonError("AGENT_FILE_INVALID", message, { cause });
  }
}

async function importFile(path: string): Promise<Record<string, unknown>> {
  const file = resolve(path);
  try {
    // jiti's cache would fall back to the shared temporary directory, and code that moves money must not come from there.
    return await createJiti(file, { tsconfigPaths: true, fsCache: false, interopDefault: false }).import(file);
  } catch (thrown) {
    const origin = originOf(thrown);
    if (thrown instanceof KeelsonError)
      throw new KeelsonError(thrown.code, `${origin ?? path}: ${thrown.message}`, { cause: thrown });
    const said = messageOf(thrown)
      .replace(/\nRequire stack:.*/s, "")
      .replace(/\s+/g, " ")
      .replace(/[. ]+$/, "");
    const missing = /MODULE_NOT_FOUND$/.test(String((thrown as NodeJS.ErrnoException | undefined)?.code));
    const next = missing ? "Install it where the agent file is, or correct the import" : "Fix that, and try again";
    throw new KeelsonError(
      "AGENT_FILE_INVALID",
      `${path} failed to load: ${said}${origin ? ` (at ${origin})` : ""}. ${next}.`,
      { cause: thrown },
    );
  }
}

/** The file and line of the user's own code that threw. */
function originOf(thrown: unknown): string | undefined {
  const stack = thrown instanceof Error ? (thrown.stack ?? "") : "";
  for (const [, place = "", line] of stack.matchAll(
    /^ +at (?:async )?(?:.*? \()?((?:file:|\/|\w:\\).*?):(\d+):\d+\)?$/gm,
  )) {
    const file = place.startsWith("file:") ? fileURLToPath(place) : place;
    if (!file.startsWith(OWN_CODE) && !file.includes("node_modules")) return `${relative(".", file)}:${line}`;
  }
  return undefined;
}

/** What a runtime needs to drive the file's agents. */
export function driving({ agents, handlers }: AgentFile, leaseMs: number | undefined): Omit<RuntimeOptions, "store"> {
  return { agents, ...handlers, leaseMs };
}

/** The named agent, or else the only one that is no other's sub-agent. */
function chooseAgent({ path, agents }: AgentFile, name: string | undefined): Agent {
  const family = new Set(agents.flatMap((agent) => compile(agent).children));
  for (const member of family) for (const child of member.children) family.add(child);
  const candidates = agents.filter((agent) => (name === undefined ? !family.has(compile(agent)) : agent.name === name));
  if (candidates.length === 1) return candidates[0] as Agent;
  const problem = name === undefined ? "exports several agents" : `exports no agent named ${name}`;
  throw usageError(`${path} ${problem}. Choose one with --agent: ${agents.map((agent) => agent.name).join(", ")}.`);
}

/** What `run` and `schedule` both take. */
export type StartFlags = {
  readonly file?: string;
  readonly agent?: string;
  readonly budget?: Partial<Budget>;
  readonly label?: Record<string, string>;
  readonly priority?: number;
};

/** The agent and the task that a command line names. */
export async function toStart(
  path: string,
  given: string | undefined,
  flags: StartFlags,
): Promise<{ readonly file: AgentFile; readonly agent: Agent; readonly task: unknown }> {
  const file = await loadAgentFile(path);
  const agent = chooseAgent(file, flags.agent);
  const notJson = (problem: string): KeelsonError =>
    new KeelsonError(
      "INVALID_TASK",
      `The agent ${agent.name} has a taskSchema, so its task must be JSON: ${problem}. Nothing was started.`,
    );
  const task = await valueFor(compile(agent).parseTask, await givenText("task", given, flags.file), notJson);
  return { file, agent, task };
}
