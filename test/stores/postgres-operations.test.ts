import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { openStore, postgresStore } from "../../src/stores/open.ts";
import { commit, eventually } from "../../src/testing/store-conformance/kit.ts";
import {
  canStartPostgres,
  hasPgBouncer,
  type OwnPostgres,
  schemaOf,
  startPgBouncer,
  startPostgres,
} from "../support/postgres.ts";
import { startProxy } from "../support/proxy.ts";
import { scratchDirectory } from "../support/scratch.ts";
import { everyWrite, expectDiscreetFault, opened } from "./support.ts";

describe.skipIf(!canStartPostgres())("PostgreSQL", () => {
  let postgres: OwnPostgres;
  beforeAll(async () => {
    postgres = await startPostgres({ wal_level: "logical" });
    await postgres.query("CREATE PUBLICATION everything FOR ALL TABLES");
    return postgres.close;
  });

  test("works under a publication of all tables, since every table has a replica identity", async () => {
    const url = postgres.freshUrl();
    await everyWrite((await opened(openStore(url))).store, (call) => call);
    const lacking = `SELECT relname FROM pg_class c WHERE relnamespace = $1::regnamespace AND relkind = 'r'
      AND relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL`;
    expect(await postgres.query(lacking, [schemaOf(url)])).toEqual([]);
  });

  describe("a renamed schema", () => {
    const rename = (from: string, to: string) => postgres.query(`ALTER SCHEMA "${from}" RENAME TO "${to}"`);

    test("is refused, whether or not its old name is in use, and works once it is renamed back", async () => {
      const open = (schema: string, readOnly = false) => postgresStore(postgres.url, { schema, readOnly });
      await (await opened(open("Old-name"))).kit.add("x");
      await rename("Old-name", "new");
      const refusal = { code: "STORE_UNSUPPORTED", message: expect.stringContaining("Rename it back to Old-name.") };
      await expect(open("new")).rejects.toMatchObject(refusal);
      await opened(open("Old-name"));
      for (const readOnly of [false, true]) await expect(open("new", readOnly)).rejects.toMatchObject(refusal);
      await rename("Old-name", "aside");
      await rename("new", "Old-name");
      expect(await (await opened(open("Old-name"))).kit.list()).toEqual(["x"]);
    });

    test("takes no write from a store that is open, even when two have swapped names", async () => {
      const urls = [postgres.freshUrl(), postgres.freshUrl()];
      const [{ store }] = await Promise.all(urls.map((url) => opened(openStore(url))));
      const [blue, green] = urls.map(schemaOf);
      // Often enough that the server keeps the plans.
      for (let n = 0; n < 8; n++) await everyWrite(store, (call) => call);
      const refused = (call) => expect(call).rejects.toMatchObject({ code: "STORE_NOT_FOUND" });
      await postgres.query(`ALTER SCHEMA ${blue} RENAME TO swap; ALTER SCHEMA ${green} RENAME TO ${blue}`);
      await rename("swap", green);
      await everyWrite(store, refused);
      await rename(blue, "swap");
      await everyWrite(store, refused);
    });
  });

  test("TLS that cannot work names its cause, and the remedy works", async () => {
    const url = `${postgres.freshUrl()}&sslmode=require`;
    const refusal = async (location: string) =>
      (await expectDiscreetFault(openStore(location), "STORE_UNSUPPORTED", new URL(url).password)).message;
    expect(await refusal(url)).toContain("Turn on ssl at the server");

    const cwd = scratchDirectory();
    const certify = (name: string, more = "") => {
      const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
      const args = `req -x509 ${key} -subj /CN=${name} -out ${name}.crt ${more}`;
      execFileSync("openssl", args.trim().split(" "), { cwd, stdio: "pipe" });
    };
    certify("ca");
    certify("server", "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1,DNS:localhost");
    await postgres.useTls(readFileSync(join(cwd, "server.crt"), "utf8"), readFileSync(join(cwd, "server.key"), "utf8"));

    expect(await refusal(url)).toMatch(/TLS: unable to verify the first certificate.*sslrootcert=/);
    expect(await refusal(`${url}&sslrootcert=${cwd}/absent.crt`)).toMatch(/absent\.crt.*Check the paths/);
    await (await opened(openStore(`${url}&sslrootcert=${cwd}/ca.crt`))).kit.add("x");
  });

  const WAYS = ["a URL", "the user's pool", ...(hasPgBouncer() ? ["PgBouncer"] : [])];

  test.each(WAYS)("through %s, silent connections are replaced and a slow statement finishes", async (way) => {
    const bouncer = way === "PgBouncer" ? await startPgBouncer(postgres, { default_pool_size: "8" }) : undefined;
    if (bouncer) onTestFinished(bouncer.close);
    const url = (bouncer ?? postgres).freshUrl();
    const proxy = await startProxy(url);
    const schema = schemaOf(proxy.url);
    const pool = new pg.Pool({ connectionString: proxy.url }).on("error", () => {});
    onTestFinished(() => pool.end());
    const { store, kit } = await opened(postgresStore(way === "the user's pool" ? pool : proxy.url, { schema }));
    const [x] = await Promise.all(["x", "y", "z"].map((id) => kit.add(id)));

    // A second store, whose statement waits for a lock for longer than it takes to find the first one silent.
    const other = await startProxy(url);
    const patient = await opened(openStore(other.url));
    const holder = new pg.Client(postgres.url);
    onTestFinished(() => holder.end());
    await holder.connect();
    await holder.query(`BEGIN; SELECT FROM ${schema}.runs WHERE id = 'y' FOR UPDATE`);
    const before = other.connections();
    const slow = patient.kit.post("y", "k").catch((error) => error);

    proxy.silence();
    await expect(store.append([commit(x)])).rejects.toMatchObject({
      code: "STORE_UNAVAILABLE",
      message: expect.stringContaining("went silent"),
    });
    // The other silent connections are not tried.
    await kit.apply(commit(x));

    await eventually("the server is asked again and again", () => other.connections() >= before + 4);
    await holder.query("COMMIT");
    expect(await slow).toBe("posted");
  });
});
