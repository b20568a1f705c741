// Stops synchronous code that runs for too long, which only another thread can do.
import type { Runtime, Session } from "node:inspector";
import { type Context, createContext, runInThisContext, Script } from "node:vm";
import { isMainThread } from "node:worker_threads";

const NAME = "keelson.work";
/** A tagged template, since each compilation of one has its own array of strings. */
const EXPRESSION = `globalThis[Symbol.for("${NAME}")]\`\``;
/** A timer stays in memory until it is due, even when its work has long ended. */
const LONGEST_TIMER_MS = 30_000;
/** V8 reuses the compiled expression, unless a debugger or a monitoring agent is attached. That one keeps every copy. */
const MOST_COMPILATIONS = 1_000;

let compilations = 0;
let lastStrings: TemplateStringsArray | undefined;
/** Not `globalThis`, which is another object under a test runner such as Jest. */
const mainGlobal: Record<symbol, unknown> = runInThisContext("globalThis");

/** Runs `work`, which must not throw. Gives false if it was stopped after `ms`. It is a time limit, not a sandbox. */
export function finishesWithin(ms: number, work: () => void): boolean {
  // The inspector would take `worker.terminate()` for its own timeout, and let the thread go on.
  const usable = isMainThread && compilations < MOST_COMPILATIONS && ms <= LONGEST_TIMER_MS;
  return (usable ? onV8Timer(ms, work) : undefined) ?? finishesInVm(ms, work);
}

/**
 * The inspector's timeout is a timer on a thread that Node already has, so it costs a tenth of `vm`'s. The session stays
 * inside this process, and opens no port. Undefined if there is no inspector to be had, as under `--permission`.
 */
function onV8Timer(ms: number, work: () => void): boolean | undefined {
  let session: Session;
  try {
    session = new (process.getBuiltinModule("node:inspector").Session)();
    session.connect();
  } catch {
    compilations = MOST_COMPILATIONS;
    return undefined;
  }
  let finished: boolean | undefined;
  mainGlobal[Symbol.for(NAME)] = (strings: TemplateStringsArray): void => {
    if (strings !== lastStrings) compilations++;
    lastStrings = strings;
    finished = false;
    work();
    finished = true;
  };
  const request: Runtime.EvaluateParameterType & { timeout: number; allowUnsafeEvalBlockedByCSP: boolean } = {
    expression: EXPRESSION,
    timeout: ms,
    silent: true,
    allowUnsafeEvalBlockedByCSP: false,
  };
  // Within one process, the expression has run before `post` returns.
  session.post("Runtime.evaluate", request);
  session.disconnect();
  mainGlobal[Symbol.for(NAME)] = undefined;
  return finished;
}

let sandbox: { readonly script: Script; readonly context: Context } | undefined;

/**
 * The same, for work that may throw, or may run inside another limit: an inner inspector timeout would cancel the outer one.
 * Each call starts a thread and waits for it to end, which can take milliseconds on a busy machine.
 */
export function finishesInVm(ms: number, work: () => void): boolean {
  sandbox ??= { script: new Script("work()"), context: createContext({ work: undefined }) };
  sandbox.context.work = work;
  try {
    // `vm` throws for a limit outside this range, and a journal can hold any.
    sandbox.script.runInContext(sandbox.context, { timeout: Math.min(Math.max(ms, 1), 2 ** 31 - 1) });
    return true;
  } catch (thrown) {
    if ((thrown as { code?: string }).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw thrown;
    return false;
  } finally {
    sandbox.context.work = undefined;
  }
}
