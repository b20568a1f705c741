import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { App, Settings } from "./app.ts";

const live = new Set<ChildProcess>();
process.once("exit", () => {
  for (const child of live) child.kill("SIGKILL");
});

/** The child ends with this process at the latest. */
export function owned(child: ChildProcess): ChildProcess {
  live.add(child);
  return child.once("exit", () => live.delete(child));
}

export async function kill(child: ChildProcess): Promise<void> {
  if (live.has(child) && child.kill("SIGKILL")) await once(child, "exit");
}

/** One process of the application, as its parent sees it. It takes one command at a time. */
export class AppProcess {
  readonly #child: ChildProcess;
  readonly ready: Promise<unknown>;

  constructor(settings: Settings) {
    // It inherits no variables, so no tracing or telemetry is turned on.
    const options = { env: { PATH: process.env.PATH }, execArgv: ["--no-warnings"] };
    this.#child = owned(fork(join(import.meta.dirname, "child.ts"), [JSON.stringify(settings)], options));
    this.ready = this.#answer();
  }

  call<Name extends keyof App>(method: Name, ...args: Parameters<Required<App>[Name]>) {
    this.#child.send({ method, args }, () => {});
    return this.#answer() as ReturnType<Required<App>[Name]>;
  }

  kill(): Promise<void> {
    return kill(this.#child);
  }

  #answer(): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const died = (): void => reject(new Error("The application's process ended."));
      if (!live.has(this.#child)) return died();
      this.#child.once("exit", died).once("message", ({ result }: { result: unknown }) => {
        this.#child.off("exit", died);
        resolve(result);
      });
    });
  }
}
