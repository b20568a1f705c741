// Where each runtime keeps its runs, and how that is backed up while it works and restored while it is down.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { DatabaseSync, backup as sqliteBackup } from "node:sqlite";
import { pipeline } from "node:stream";
import { fileURLToPath } from "node:url";
import { freePort, runClient } from "../../test/support/postgres.ts";
import { until } from "./app.ts";
import { kill, owned } from "./processes.ts";

export type Database = {
  readonly location: string;
  backUp(): Promise<void>;
  /** `wholeDisk` also rolls back what a runtime keeps beside its database. Only Keelson has any: its mark file. */
  restore(wholeDisk: boolean): Promise<void>;
  close?(): Promise<void>;
};

export function sqlite(directory: string): Database {
  const [location, copy] = [join(directory, "runs.db"), join(directory, "backup.db")];
  return {
    location,
    async backUp() {
      using database = new DatabaseSync(location, { readOnly: true });
      await sqliteBackup(database, copy);
      if (existsSync(`${location}-mark`)) cpSync(`${location}-mark`, `${copy}-mark`);
    },
    async restore(wholeDisk) {
      for (const suffix of ["-wal", "-shm"]) rmSync(location + suffix, { force: true });
      cpSync(copy, location);
      if (wholeDisk && existsSync(`${copy}-mark`)) cpSync(`${copy}-mark`, `${location}-mark`);
    },
  };
}

export function postgres(directory: string, location: string): Database {
  const dump = join(directory, "dump");
  return {
    location,
    backUp: () => runClient("pg_dump", location, "--format=custom", `--file=${dump}`),
    restore: () => runClient("pg_restore", location, "--clean", dump),
  };
}

export type RestateAddresses = Record<"admin" | "ingress" | "balancer" | "sockets", string>;

export async function restate(directory: string): Promise<Database> {
  const [data, copy, sockets] = [join(directory, "data"), join(directory, "backup"), join(directory, "sockets")];
  mkdirSync(sockets);
  // A connection waits here for a live process, so that the time to restart one uses up none of Restate's attempts.
  const balancer = createServer((incoming) => {
    incoming.on("error", () => {});
    void until(async () => !balancer.listening || (await firstToAnswer(sockets))).then((outgoing) =>
      outgoing === true ? incoming.destroy() : pipeline(incoming, outgoing, incoming, () => {}),
    );
  });
  await once(balancer.listen(0, "127.0.0.1"), "listening");
  const address = async (): Promise<string> => `127.0.0.1:${await freePort()}`;
  const addresses: RestateAddresses = {
    admin: await address(),
    ingress: await address(),
    balancer: `127.0.0.1:${(balancer.address() as AddressInfo).port}`,
    sockets,
  };
  const env = {
    RESTATE_BASE_DIR: data,
    RESTATE_DISABLE_TELEMETRY: "true",
    RESTATE_DEFAULT_NUM_PARTITIONS: "1",
    RESTATE_LISTEN_MODE: "tcp",
    RESTATE_BIND_IP: "127.0.0.1",
    RESTATE_ADVERTISED_HOST: "127.0.0.1",
    RESTATE_BIND_ADDRESS: await address(),
    RESTATE_ADMIN__BIND_ADDRESS: addresses.admin,
    RESTATE_INGRESS__BIND_ADDRESS: addresses.ingress,
  };
  const binary = `@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`;
  const launch = (): ChildProcess => owned(spawn(fileURLToPath(import.meta.resolve(binary)), { env, stdio: "ignore" }));
  let server = launch();
  return {
    location: JSON.stringify(addresses),
    async backUp() {
      // Frozen, so that the copy is of one instant, as a volume's snapshot is.
      server.kill("SIGSTOP");
      cpSync(data, copy, { recursive: true });
      server.kill("SIGCONT");
    },
    async restore() {
      await kill(server);
      rmSync(data, { recursive: true });
      cpSync(copy, data, { recursive: true });
      server = launch();
    },
    async close() {
      balancer.close();
      await kill(server);
    },
  };
}

async function firstToAnswer(sockets: string): Promise<Socket | undefined> {
  for (const name of readdirSync(sockets)) {
    const socket = connect(join(sockets, name));
    if (await once(socket, "connect").catch(() => false)) return socket;
  }
  return undefined;
}
