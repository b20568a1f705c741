import { expect, test } from "vitest";
import { Copy, planted, sourceOf } from "./copy.ts";
import { MUTANTS } from "./mutants.ts";

test.each(MUTANTS)("the source still has a place for the mutant: $name", (mutant) => {
  for (const [file, text] of planted(mutant)) expect(text).not.toBe(sourceOf(file));
});

test("an anchor that is missing or ambiguous is refused", () => {
  const mutant = { edits: [["a.ts", "x", "y"] as const] };
  expect(() => planted(mutant, () => "")).toThrow("occurs 0 times");
  expect(() => planted(mutant, () => "x x")).toThrow("occurs 2 times");
});

test("a failure prints its seed, its trace and a command that repeats it exactly", async () => {
  using copy = new Copy();
  const mutant = MUTANTS.find(({ name }) => name === "believe a ledger's no while the attempt is awaited");
  const first = await copy.simulate(mutant, ["--from", "19", "--step", "50", "--seeds", "2000", "--bail"]);
  const [, command] = /To repeat: npm run simulate -- (.*)/.exec(first.stdout);
  const again = await copy.simulate(mutant, command.split(" "));

  expect(first.stdout).toMatch(/^seed (\d+)\n.* w1 starts with .* absent\(.*\nseed \1 fails P1: /ms);
  expect(again.stdout).toBe(first.stdout);
  expect([first.status, again.status]).toEqual([1, 1]);
});
