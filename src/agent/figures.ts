// Checks the budgets and limits that users give.

import { MOST_CALLS_PER_TURN } from "../core/state/limits.ts";
import type { Budget, Limits } from "../journal/terms.ts";
import { LIMIT_KEYS, USAGE_KEYS } from "../journal/terms.ts";
import { MAX_DEPTH } from "../util/json.ts";
import type { Validator } from "../util/validator.ts";

const MOST_BYTES = 128 * 1024 * 1024;

export function checkedBudget(value: unknown, validator: Validator): Partial<Budget> {
  return figures(value, USAGE_KEYS, validator, (field, key, figure) =>
    key === "usd" ? field.amount(figure) : field.integer(figure, 0),
  );
}

export function checkedLimits(
  value: unknown,
  validator: Validator,
  keys: readonly (keyof Limits)[] = LIMIT_KEYS,
): Partial<Limits> {
  return figures(value, keys, validator, (field, key, figure) => {
    if (key.endsWith("Ms")) return field.duration(figure, key === "settleMs" ? 0 : 1);
    // These bound many values together. The others each bound one, which must fit in a string.
    if (key === "journalBytes" || key === "historyBytes" || key === "snapshotBytes") return field.integer(figure, 1);
    if (key.endsWith("Bytes")) return field.integer(figure, 1, MOST_BYTES);
    if (key === "callsPerTurn") return field.integer(figure, 1, MOST_CALLS_PER_TURN);
    if (key === "depth") return field.integer(figure, 1, MAX_DEPTH);
    return field.integer(figure, key === "childDepth" ? 0 : 1);
  });
}

function figures(
  value: unknown,
  keys: readonly string[],
  validator: Validator,
  check: (field: Validator, key: string, figure: unknown) => number,
): Record<string, number> {
  const given = Object.entries(validator.object(value ?? {}, keys)).filter(([, figure]) => figure !== undefined);
  return Object.fromEntries(given.map(([key, figure]) => [key, check(validator.at(key), key, figure)]));
}
