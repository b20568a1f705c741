// Throwaway PostgreSQL and PgBouncer servers on loopback, for tests and for plain scripts. It does not import vitest.
//
//   describe.skipIf(!hasPostgres())("...", () => {
//     let postgres;
//     beforeAll(async () => { postgres = await testPostgres(); });
//     afterAll(() => postgres.close());
//     test("...", async () => { const store = await openStore(postgres.freshUrl()); ... });
//   });
import { type ChildProcess, execFile, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  chownSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { rename } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";

export type TestPostgres = {
  /** The database, with no schema chosen. */
  readonly url: string;
  /** A store location that nobody has used: the same database, with a new `?schema=`. */
  freshUrl(): string;
  /** Runs one statement on a connection of its own. */
  query(text: string, values?: unknown[]): Promise<pg.QueryResultRow[]>;
  /** Removes everything that was made. */
  close(): Promise<void>;
};

export type OwnPostgres = TestPostgres & {
  /** "fast" is a clean shutdown. "immediate" is a crash, and the next start recovers from the log. */
  stop(mode?: "fast" | "immediate"): Promise<void>;
  /** Starts it again on the same port and data. */
  start(): Promise<void>;
  restart(mode?: "fast" | "immediate"): Promise<void>;
  /** Starts it again with TLS on offer. */
  useTls(certificate: string, key: string): Promise<void>;
  /**
   * Makes a standby that has everything so far and gets no more. Gives a function that crashes the primary and promotes it.
   * That gives one which starts the former primary on another port, to show what was lost, and gives its URL.
   */
  laggingStandby(): Promise<() => Promise<() => Promise<string>>>;
};

const GIVEN_URL = process.env.KEELSON_TEST_POSTGRES;
/** Where a test run keeps one new cluster for its files to copy. Benchmarks have none, and get PostgreSQL's defaults. */
const TEMPLATE = process.env.KEELSON_TEST_TEMPLATE;
const DEBIAN = "/usr/lib/postgresql";
const SEARCH_PATH = [
  ...(existsSync(DEBIAN) ? readdirSync(DEBIAN) : []).sort((a, b) => +b - +a).map((each) => join(DEBIAN, each, "bin")),
  ...(process.env.PATH ?? "").split(delimiter),
  "/usr/sbin",
];

/** Whether `testPostgres` can work. Like the two below, it says why not, and throws instead under CI=true. */
export const hasPostgres = (): boolean => Boolean(GIVEN_URL) || canStartPostgres();
/** Whether `startPostgres` can work. */
export const canStartPostgres = (): boolean => installed("initdb", "postgresql");
/** Whether `startPgBouncer` can work. */
export const hasPgBouncer = (): boolean => hasPostgres() && installed("pgbouncer", "pgbouncer");

/** The database at KEELSON_TEST_POSTGRES if that is set, or else a throwaway server. */
export async function testPostgres(): Promise<TestPostgres> {
  if (!GIVEN_URL) return TEMPLATE ? startCopyOf(TEMPLATE) : startPostgres();
  const prefix = uniqueName();
  return {
    ...reach(GIVEN_URL, prefix),
    async close() {
      const made = await query(GIVEN_URL, "SELECT nspname FROM pg_namespace WHERE starts_with(nspname, $1)", [prefix]);
      for (const { nspname } of made) await query(GIVEN_URL, `DROP SCHEMA "${nspname}" CASCADE`);
    },
  };
}

/** Always a server of the caller's own, which it may stop. `settings` are postgresql.conf's; it flushes. */
export async function startPostgres(settings: Record<string, string> = {}): Promise<OwnPostgres> {
  const home = makeHome("postgres");
  await initdb(home, "scram-sha-256");
  return serve(home, settings);
}

/** A server that is quick to make and to connect to: initdb takes a second, and SCRAM is slow on purpose. */
async function startCopyOf(template: string): Promise<TestPostgres> {
  if (!existsSync(template)) {
    const first = makeHome("postgres");
    await initdb(first, "md5");
    // This fails if another file has made the template meanwhile.
    await rename(first.path, template).catch(first.remove);
  }
  const home = makeHome("postgres");
  await promisify(execFile)("cp", ["-Rp", `${template}/.`, "."], home.spawnOptions);
  return serve(home, { fsync: "off", full_page_writes: "off", shared_buffers: "32MB", max_wal_size: "128MB" });
}

async function initdb(home: Home, auth: string): Promise<void> {
  const login = ["--username=keelson", `--pwfile=${home.write("password", uniqueName())}`, `--auth=${auth}`];
  const args = ["--pgdata", "data", "--encoding=UTF8", "--no-locale", "--no-sync", ...login];
  await promisify(execFile)(locate("initdb") ?? "initdb", args, home.spawnOptions);
}

async function serve(home: Home, settings: Record<string, string>): Promise<OwnPostgres> {
  const password = readFileSync(join(home.path, "password"), "utf8");
  const data = join(home.path, "data");
  const port = await freePort();
  const url = `postgres://keelson:${password}@127.0.0.1:${port}/postgres`;
  const all = { listen_addresses: "127.0.0.1", port, unix_socket_directories: "", max_connections: 200, ...settings };
  const args = ["-D", data, ...Object.entries(all).flatMap(([name, value]) => ["-c", `${name}=${value}`])];
  const server = daemon("postgres", args, home, url, "SIGQUIT");
  const formers: (typeof server)[] = [];
  const stop = (mode = "fast") => server.stop(mode === "fast" ? "SIGINT" : "SIGQUIT");
  await server.start();
  return {
    ...reach(url, uniqueName()),
    async close() {
      for (const former of formers) await former.stop("SIGQUIT");
      await server.close();
    },
    start: server.start,
    stop,
    restart: (mode) => stop(mode).then(server.start),
    async useTls(certificate, key) {
      const files = {
        ssl_cert_file: home.write("server.crt", certificate),
        ssl_key_file: home.write("server.key", key),
      };
      args.push(...Object.entries({ ssl: "on", ...files }).flatMap(([name, value]) => ["-c", `${name}=${value}`]));
      await stop().then(server.start);
    },
    async laggingStandby() {
      const standby = join(home.path, uniqueName());
      const backup = ["--dbname", url, "--pgdata", standby, "--checkpoint=fast", "--no-sync"];
      await promisify(execFile)(locate("pg_basebackup") ?? "pg_basebackup", backup, home.spawnOptions);
      writeFileSync(join(standby, "standby.signal"), "");
      return async () => {
        await stop("immediate");
        const former = join(home.path, uniqueName());
        renameSync(data, former);
        renameSync(standby, data);
        await server.start();
        await query(url, "SELECT pg_promote()");
        return async () => {
          const aside = Object.assign(new URL(url), { port: await freePort() });
          const elsewhere = [...args, "-D", former, "-c", `port=${aside.port}`];
          formers.push(daemon("postgres", elsewhere, home, aside.href, "SIGQUIT"));
          await formers.at(-1)?.start();
          return aside.href;
        };
      };
    },
  };
}

/** Runs one of PostgreSQL's client programs, such as pg_dump, on a database. */
export async function runClient(program: string, url: string, ...args: string[]): Promise<void> {
  await promisify(execFile)(locate(program) ?? program, ["--dbname", url, ...args]);
}

/** PgBouncer in transaction mode, in front of a database. `settings` are pgbouncer.ini's. Close it first. */
export async function startPgBouncer(
  behind: TestPostgres,
  settings: Record<string, string> = {},
): Promise<TestPostgres> {
  const home = makeHome("pgbouncer");
  const target = new URL(behind.url);
  const [user, password] = [target.username, target.password].map(decodeURIComponent);
  const port = await freePort();
  const all = {
    listen_addr: "127.0.0.1",
    listen_port: port,
    unix_socket_dir: "",
    pool_mode: "transaction",
    default_pool_size: 4,
    max_client_conn: 500,
    server_login_retry: 1,
    auth_type: "scram-sha-256",
    auth_file: home.write("users.txt", `"${user}" "${password}"\n`),
    ...settings,
  };
  const lines = Object.entries(all).map(([name, value]) => `${name} = ${value}`);
  const ini = ["[databases]", `* = host=${target.hostname} port=${target.port || 5432}`, "[pgbouncer]", ...lines, ""];
  const through = (url: string) => Object.assign(new URL(url), { host: `127.0.0.1:${port}` }).href;
  const url = through(behind.url);
  const server = daemon("pgbouncer", [home.write("pgbouncer.ini", ini.join("\n"))], home, url, "SIGKILL");
  await server.start();
  return { url, freshUrl: () => through(behind.freshUrl()), query: query.bind(null, url), close: server.close };
}

/** The schema that a `freshUrl` names. */
export function schemaOf(url: string): string {
  return new URL(url).searchParams.get("schema") ?? "keelson";
}

function reach(url: string, prefix: string): Omit<TestPostgres, "close"> {
  let count = 0;
  const freshUrl = () => {
    const fresh = new URL(url);
    fresh.searchParams.set("schema", `${prefix}_${++count}`);
    return fresh.href;
  };
  return { url, freshUrl, query: query.bind(null, url) };
}

async function query(url: string, text: string, values?: unknown[]): Promise<pg.QueryResultRow[]> {
  const client = new pg.Client(url).on("error", () => {});
  try {
    await client.connect();
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** A server process that answers at `url`. It is sent `lastSignal` if this process exits first. */
function daemon(program: string, args: string[], home: Home, url: string, lastSignal: NodeJS.Signals) {
  let child: ChildProcess | undefined;
  const running = () => child?.exitCode === null && child.signalCode === null;
  const abandon = () => {
    child?.kill(lastSignal);
    home.remove();
  };
  process.once("exit", abandon);

  async function start() {
    let log = "";
    child = spawn(locate(program) ?? program, args, { ...home.spawnOptions, stdio: ["ignore", "ignore", "pipe"] });
    child.stderr?.on("data", (chunk) => {
      log = (log + chunk).slice(-4000);
    });
    for (const deadline = Date.now() + 60_000; ; await sleep(25)) {
      try {
        return void (await query(url, "SELECT 1"));
      } catch (cause) {
        if (!running() || Date.now() > deadline) throw new Error(`${program} did not start:\n${log}`, { cause });
      }
    }
  }

  async function stop(signal: NodeJS.Signals) {
    if (!child || !running()) return;
    child.kill(signal);
    await once(child, "exit");
  }

  async function close() {
    await stop(lastSignal);
    process.off("exit", abandon);
    home.remove();
  }

  return { start, stop, close };
}

type Home = ReturnType<typeof makeHome>;

/** A directory for one server. Neither program runs as root, so root hands it to `nobody`. */
function makeHome(name: string) {
  const idOf = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  const owner = process.getuid?.() === 0 ? { uid: idOf("-u"), gid: idOf("-g") } : undefined;
  const hand = (path: string) => {
    if (owner) chownSync(path, owner.uid, owner.gid);
    return path;
  };
  const path = hand(mkdtempSync(join(tmpdir(), `keelson-${name}-`)));
  return {
    path,
    spawnOptions: { cwd: path, ...owner },
    write(file: string, text: string) {
      writeFileSync(join(path, file), text, { mode: 0o600 });
      return hand(join(path, file));
    },
    remove: () => rmSync(path, { recursive: true, force: true, maxRetries: 5 }),
  };
}

function installed(program: string, debianPackage: string): boolean {
  if (locate(program)) return true;
  const why = `${program} was not found. Install Debian's ${debianPackage} package, or put it on PATH.`;
  if (process.env.CI === "true") throw new Error(`These tests may not be skipped in CI, but ${why}`);
  process.stderr.write(`Skipping the tests that need ${debianPackage}: ${why}\n`);
  return false;
}

function locate(program: string): string | undefined {
  return SEARCH_PATH.map((directory) => join(directory, program)).find((path) => existsSync(path));
}

/** A loopback port on which nothing listens. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

function uniqueName(): string {
  return `test_${randomBytes(6).toString("hex")}`;
}
