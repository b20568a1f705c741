import { cpSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { memoryStore } from "../../src/stores/memory/index.ts";
import { openStore, postgresStore } from "../../src/stores/open.ts";
import { sqliteStore } from "../../src/stores/sqlite/index.ts";
import { freePort } from "../support/postgres.ts";
import { scratchPath } from "../support/scratch.ts";
import { expectDiscreetFault, inProcess } from "./support.ts";

const SECRET = "hunter2";
const server = `127.0.0.1:${await freePort()}`;

test.each([
  `postgres:me:${SECRET}@${server}/db`,
  `postgres://me:${SECRET}/db`,
  `postgres://me:1/${SECRET}@${server}/db`,
  `postgres://me:1#${SECRET}@${server}/db`,
  `postgres://me:1?${SECRET}@${server}/db`,
  `postgres://me:${SECRET}@127.0.0.1:99999/db`,
  `postgres://me:${SECRET}@${server}/db?schema=a"b`,
  `postgres://me:${SECRET}@${server}/db?schema=pg_catalog`,
])("a PostgreSQL URL that cannot be used is refused without its password (%#)", async (url) => {
  await expectDiscreetFault(openStore(url), "INVALID_STORE_LOCATION", SECRET);
});

test("a location of the wrong type, such as a variable that is not set, is refused with a code", async () => {
  for (const open of [openStore, sqliteStore, postgresStore]) {
    for (const location of [undefined, null, 5, { connectionString: `postgres://me:${SECRET}@${server}/db` }]) {
      await expectDiscreetFault(open(location as never), "INVALID_STORE_LOCATION", SECRET);
    }
  }
});

test("a wrong option is refused before the store is opened", async () => {
  const path = scratchPath();
  const openers = [
    (options) => openStore(path, options),
    (options) => sqliteStore(path, options),
    (options) => postgresStore(`postgres://${server}/db`, options),
    async (options) => memoryStore(options),
  ];
  for (const open of openers) {
    for (const options of [{ readonly: true }, { shema: "agents" }, { create: "false" }, null]) {
      await expect(open(options)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
    }
  }
  expect(readdirSync(dirname(path))).toEqual([]);
});

test("a mistyped connection string does not become a SQLite file", async () => {
  const locations = [
    " ",
    `postgress://me:${SECRET}@${server}/db`,
    `"postgres://me:${SECRET}@${server}/db"`,
    `me:${SECRET}@${server}/db`,
    `host=127.0.0.1 password=${SECRET}`,
  ];
  const directory = dirname(scratchPath());
  const script = `
    process.chdir(location);
    for (const each of JSON.parse(name)) await openStore(each).catch((error) => console.log(error.code, error.message));`;
  const { stdout } = await inProcess(script, directory, { name: JSON.stringify(locations) }).ended;
  expect(stdout.match(/^INVALID_STORE_LOCATION /gm)).toHaveLength(locations.length);
  expect(stdout).not.toContain(SECRET);
  expect(readdirSync(directory)).toEqual([]);
});

test.each([
  `postgres://me:${SECRET}@${server}/db`,
  `postgres://me:a@${SECRET}@${server}/db`,
  `postgres://me:%zz${SECRET}@${server}/db`,
  `postgresql://me@${server}/db?password=${SECRET}`,
])("a server that is not there is named without its password (%#)", async (url) => {
  const error = await expectDiscreetFault(openStore(url), "STORE_UNAVAILABLE", SECRET);
  expect(error.message).toContain(`postgres://${server}/db`);
});

test("without the pg package, SQLite works and a PostgreSQL URL says what to install", async () => {
  const copy = scratchPath("src");
  cpSync(new URL("../../src", import.meta.url), copy, { recursive: true });
  const needed = "node_modules/canonicalize";
  cpSync(new URL(`../../${needed}`, import.meta.url), join(copy, needed), { recursive: true });
  const script = `
    const copy = await import(name + "/stores/open.ts");
    await copy.openStore(new URL(name + ".db").pathname);
    await copy.openStore(location).catch(console.log);`;
  const url = `postgres://me:${SECRET}@${server}/db`;
  const { stdout } = await inProcess(script, url, { name: pathToFileURL(copy).href }).ended;
  expect(stdout).toContain("STORE_DRIVER_MISSING");
  expect(stdout).toContain("npm install pg");
  expect(stdout).not.toContain(SECRET);
});
