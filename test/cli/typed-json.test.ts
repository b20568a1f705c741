import { expect, test } from "vitest";
import { parseJson } from "../../src/cli/input.ts";
import { typedJson } from "../../src/console/app/fields/typed-values.ts";

test.each([
  ["the CLI", (text) => parseJson(text, (problem) => new Error(problem))],
  ["the console", typedJson],
])("%s refuses typed JSON that gives a field twice", (_, parse) => {
  expect(parse('{"cents": 5, "to": {"cents": 6}}')).toEqual({ cents: 5, to: { cents: 6 } });
  expect(() => parse('{"cents": 5, "cents": 500}')).toThrow("the field cents is given twice");
});
