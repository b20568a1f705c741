import { type Keys, keysFrom } from "../keys/keys.ts";
import type { Store } from "../stores/store.ts";
import type { Clock } from "../util/clock.ts";
import { systemClock } from "../util/clock.ts";
import { KeelsonError } from "../util/errors.ts";
import { checkOptions } from "../util/validator.ts";
import type { Agents } from "./agents.ts";
import { registryOf } from "./agents.ts";
import type { RuntimeOptions } from "./api.ts";
import { HANDLER_NAMES, type Handlers, handlersIn } from "./driver/handlers.ts";
import type { Log } from "./log.ts";
import { logFaults, shielded } from "./log.ts";
import { defaultLocation } from "./store-location.ts";

/** The options of `createRuntime`, checked, and with their defaults filled in. */
export type Settings = {
  readonly agents: Agents;
  readonly location: string | Store;
  readonly keys: Keys | undefined;
  readonly clock: Clock;
  readonly leaseMs: number;
  readonly log: Log;
  readonly handlers: Handlers;
};

export function settingsFrom(options: RuntimeOptions): Settings {
  // SQLite checks its own version, which is what the exact releases are for.
  if (Number.parseInt(process.versions.node, 10) < 22) {
    throw new KeelsonError(
      "NODE_UNSUPPORTED",
      `Keelson needs Node 22.22.3+ or 24.15+, and this is Node ${process.versions.node}. Upgrade Node.`,
    );
  }
  const validator = checkOptions("createRuntime", options, [
    "agents",
    "store",
    "keys",
    "leaseMs",
    ...HANDLER_NAMES,
    "onLog",
    "clock",
  ]);
  const { store: location = defaultLocation(), clock = systemClock, onLog } = options;
  const agents = registryOf(options.agents ?? [], validator.at("agents"));
  const leaseMs = validator.at("leaseMs").duration(options.leaseMs ?? 15_000, 10);
  for (const key of [...HANDLER_NAMES, "onLog"] as const)
    if (options[key] !== undefined) validator.at(key).callback(options[key]);
  const isStore = typeof location === "string" || typeof location?.append === "function";
  validator
    .at("store")
    .expect(isStore, "be a path, a postgres:// URL or a Store (await sqliteStore() and postgresStore())");

  return {
    agents,
    location,
    keys: keysFrom(options.keys),
    clock,
    leaseMs,
    log: shielded(onLog ?? logFaults, () => {}),
    handlers: handlersIn(options),
  };
}
