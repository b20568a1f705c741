// Checks the quotas and throttles that users declare.

import type { Quota, Throttle } from "../core/machine/program.ts";
import { PERIODS } from "../util/time.ts";
import type { Validator } from "../util/validator.ts";
import type { CompiledTool } from "./compile-tool.ts";
import { callFor, runStage } from "./stages.ts";
import type { Unchecked } from "./values.ts";

const MOST_QUOTAS = 64;

export function compileQuotas(given: unknown, tools: ReadonlyMap<string, CompiledTool>, validator: Validator): Quota[] {
  const declared = Object.entries(validator.object(given ?? {}));
  validator.must(declared.length <= MOST_QUOTAS, `hold at most ${MOST_QUOTAS} quotas`);
  return declared.map(([name, value]): Quota => {
    const at: Validator = validator.at(name);
    at.name(name);
    const { per, every, max, count } = at.object(value, ["per", "every", "max", "count"]) as Unchecked;
    at.at("per").expect(["run", "tenant", "store"].includes(per), 'be "run", "tenant" or "store"');
    at.at("every").expect(every === undefined || PERIODS.includes(every), `be one of ${PERIODS.join(", ")}`);
    const terms = { name, per, every, max: checkedMax(max, at.at("max")) };
    if (count === "usd" || count === "tokens") return { ...terms, count };
    at.at("count").expect(typeof count === "function", 'be "usd", "tokens" or a function of the call');
    at.at("count").stage(count);
    return {
      ...terms,
      count: (call) => runStage(`The count of the quota ${name}`, count, { call: callFor(tools, call) }),
    };
  });
}

export function checkedMax(max: unknown, validator: Validator): number {
  validator.must(
    typeof max === "number" && max >= 0 && max <= Number.MAX_SAFE_INTEGER,
    "be a finite number of zero or more",
  );
  return max;
}

export function checkedThrottle(given: unknown, validator: Validator): Throttle | undefined {
  if (given === undefined) return undefined;
  const throttle = validator.object(given, ["concurrent", "perMinute", "per"]) as Throttle;
  validator.must((throttle.concurrent ?? throttle.perMinute) !== undefined, "have concurrent, perMinute or both");
  for (const key of ["concurrent", "perMinute"] as const)
    if (throttle[key] !== undefined) validator.at(key).integer(throttle[key], 1);
  validator.at("per").expect([undefined, "store", "tenant"].includes(throttle.per), 'be "store" or "tenant"');
  return { ...throttle };
}
