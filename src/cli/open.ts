import type { Runtime, RuntimeOptions } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import type { Log } from "../runtime/log.ts";
import { createRuntime } from "../runtime/runtime.ts";
import { openStore } from "../stores/open.ts";
import { Validator } from "../util/validator.ts";
import type { Invocation } from "./invocation.ts";
import { stderr } from "./terminal/output.ts";
import { warn } from "./terminal/text.ts";

const ACCESS = { read: { readOnly: true }, write: { create: false }, create: { create: true } } as const;

/** As `withWholeStore`, but with `--tenant` it gives that tenant's view. */
export const withRuntime: typeof withWholeStore = (cli, access, work, options) => {
  const { tenant } = cli;
  if (tenant === undefined) return withWholeStore(cli, access, work, options);
  new Validator("USAGE", "keelson").at("--tenant").name(tenant);
  return withWholeStore(cli, access, (runtime) => work(runtime.forTenant(tenant)), options);
};

/** Opens the store with no more access than the command needs, and closes it afterwards. */
export const withWholeStore: typeof withAnyRuntime = (cli, access, work, options) =>
  withAnyRuntime(cli, access, (runtime) => expectKeys(runtime).then(() => work(runtime)), options);

/** A worker or a console would otherwise wait for keys that cannot come. Any other fault is for the command to meet. */
async function expectKeys(runtime: Runtime): Promise<void> {
  await internalsOf(runtime)
    .readState()
    .catch((thrown) => {
      if (thrown?.code === "KEY_MISSING") throw thrown;
    });
}

/** As `withWholeStore`, even if the keys do not fit the store. */
export async function withAnyRuntime<T>(
  cli: Invocation,
  access: keyof typeof ACCESS,
  work: (runtime: Runtime) => Promise<T>,
  options: Omit<RuntimeOptions, "store"> = {},
): Promise<T> {
  const store = await openStore(cli.store, ACCESS[access]);
  let runtime: Runtime | undefined;
  try {
    runtime = await createRuntime({ onLog: warnings(cli), ...options, store });
    return await work(runtime);
  } finally {
    await runtime?.close();
    await store.close();
  }
}

function warnings({ json }: Invocation): Log {
  return (record) => {
    if (record.level === "info") return;
    if (json) stderr.json(record, 0);
    else stderr.line(warn(`${record.event}: `), String(record.message ?? record.run ?? ""));
  };
}
