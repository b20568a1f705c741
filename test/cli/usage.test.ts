import { expect, test } from "vitest";
import { desk } from "./agents/team.js";
import { project } from "./support.ts";

test("usage prints a table or the API's objects, for every tenant or for one", async () => {
  const { keelson, runtime } = project();
  const api = await runtime([desk]);
  await api.run(desk, "Refund A1");
  await api.forTenant("007").run(desk, "Refund A1");
  const [table, json, wrong] = await Promise.all([
    keelson(["usage", "--by", "tenant,agent", "--since", "2d"]),
    keelson(["usage", "--tenant", "007", "--since", "2020-01-01", "--json"]),
    keelson(["usage", "--since", "30"]),
  ]);
  expect(table.stdout).toMatch(/^TENANT +AGENT +RUNS .*\n\(none\) +desk +1 .*\n007 +desk +1 /);
  expect(JSON.parse(json.stdout)).toEqual(await api.forTenant("007").usage({ groupBy: ["day"] }));
  expect(wrong.code).toBe(2);
});
