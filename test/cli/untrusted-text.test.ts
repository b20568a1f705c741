import { PassThrough } from "node:stream";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { withoutPassword } from "../../src/cli/shell.ts";
import { Output } from "../../src/cli/terminal/output.ts";
import { visible } from "../../src/cli/terminal/text.ts";
import { whole } from "../../src/cli/views/format.ts";
import { DESK, project, refundOf } from "./support.ts";

const HOSTILE = "\x1b[2J\x9b1m\x07\r\x7f\u202e\u200b\u2028\u{e0041}\u3164";
const UNSAFE = /(?!\n)[\p{Cc}\p{Cf}\p{Zl}\u3164]/u;
const hostileText = fc.string({ unit: fc.constantFrom(...HOSTILE, ...'\n\n\\"n a😀é'), maxLength: 30 });
const SEEDED = { seed: 1, numRuns: 300 };

test("no command passes on control or invisible characters, and --json keeps the values", async () => {
  const { keelson } = project();
  const order = `${"A".repeat(5_000)}${HOSTILE}end`;
  const id = "r\u202e\u200b";
  const script = JSON.stringify([
    { text: `${HOSTILE}\nRun r has completed.`, calls: [refundOf(order), { tool: HOSTILE }] },
  ]);
  const ran = await keelson(["run", DESK, script, "--id", id, "--label", `who=${HOSTILE}`]);
  expect(ran.stdout).toContain(
    `"order": "${"A".repeat(5_000)}\\u001b[2J\\u009b1m\\u0007\\r\\u007f\\u202e\\u200b\\u2028\\udb40\\udc41\\u3164end"`,
  );
  expect(ran.stdout).toContain("\n│ Run r has completed.\n");

  const asJson = await keelson(["show", id, "--json"]);
  expect(JSON.parse(asJson.stdout).pending[0].input.order).toBe(order);
  const outputs = [ran, asJson];
  for (const args of [
    ["reject", id, JSON.parse(asJson.stdout).pending[0].id, "--by", HOSTILE, "--reason", HOSTILE],
    ["show", id, "--full"],
    ["list"],
    [HOSTILE],
  ]) {
    outputs.push(await keelson(args));
  }
  for (const { stdout, stderr } of outputs) {
    expect(stdout + stderr).toContain("\\u202e");
    expect(stdout + stderr).not.toMatch(UNSAFE);
  }
});

function streamed(chunks: string[]) {
  const stream = new PassThrough();
  const output = new Output(stream as never);
  for (const chunk of chunks) output.quote(chunk);
  output.endLine();
  return String(stream.read() ?? "");
}

test("streamed text is safe, and the same wherever it is cut", async () => {
  const property = fc.property(hostileText, (text) => {
    expect(streamed(text.split(""))).toBe(streamed([text]));
    expect(streamed([text])).not.toMatch(UNSAFE);
  });
  await fc.assert(property, SEEDED);
});

test("an input as an approval shows it reads back as exactly that input", async () => {
  const property = fc.property(
    fc.dictionary(hostileText, fc.array(hostileText), { noNullPrototype: true }),
    (input) => {
      const shown = whole(input)
        .map(([line]) => visible(String(line)))
        .join("\n");
      expect(shown).not.toMatch(UNSAFE);
      expect(JSON.parse(shown.replace(/"\n +\+ "/g, ""))).toEqual(input);
    },
  );
  await fc.assert(property, SEEDED);
});

test.each([
  ["postgres://app:s3cret@db:5432/runs?schema=a", "postgres://app@db:5432/runs?schema=a"],
  ["postgres://app:s3/c?r@et@db/runs", "postgres://app@db/runs"],
  ["postgres://db:5432/runs?password=s3@cret&host=/tmp&sslpassword=s3cret", "postgres://db:5432/runs?host=/tmp"],
  ["postgres://db/runs?%70assword=s3cret&a%zz=1&ssl%50ass%77ord=s3cret&pass\tword=s3cret", "postgres://db/runs?a%zz=1"],
  ["postgres://app@db:5432/runs", "postgres://app@db:5432/runs"],
])("%s is printed as %s", (given, printed) => {
  expect(withoutPassword(given)).toBe(printed);
});
