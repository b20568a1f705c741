import type { Random } from "./random.ts";

/** These must cost nothing but time, so they go on when the others stop. */
const TO_COPIES = {
  "snapshot torn": 0.05,
  "snapshot swapped": 0.05,
  "snapshot removed": 0.05,
  "snapshot edited": 0.15,
  "snapshot rolled back": 0.15,
  "past torn": 0.1,
  "past swapped": 0.15,
  "past removed": 0.1,
  "past rolled back": 0.1,
  "past edited": 0.4,
} as const;

/** Each fault, with its chance at each opportunity in a seed that has it at full strength. */
export const FAULTS = {
  crash: 0.03,
  freeze: 0.03,
  "machine suspended": 0.02,
  "wall clock set": 0.02,
  "store slow": 0.04,
  "store request lost": 0.05,
  "store request lands late": 0.03,
  "acknowledgement lost": 0.05,
  "store crash loses unsynced writes": 0.01,
  "hint lost": 0.5,
  "inbox item damaged": 0.03,
  "inbox item copied": 0.15,
  "tool refuses": 0.1,
  "tool refuses a retry": 0.5,
  "tool refuses after the effect": 0.2,
  "tool attempt slow": 0.15,
  "tool request lost": 0.2,
  "tool request lands late": 0.3,
  "tool response lost": 0.35,
  "tool result malformed": 0.1,
  "hook fails": 0.05,
  "model rate limited": 0.1,
  "model fails": 0.1,
  "model hangs": 0.03,
  "model stream cut": 0.06,
  "model ends badly": 0.1,
  "model call malformed": 0.1,
  "model restates a write": 0.4,
  ...TO_COPIES,
} as const;

/** Only a theme gives these a rate. */
export const THEMED_FAULTS = ["model calls a tool that it was not offered", "stage throws"] as const;

export type Fault = keyof typeof FAULTS | (typeof THEMED_FAULTS)[number];
export type Rates = Partial<Record<Fault, number>>;

export function lasting(rates: Rates): Rates {
  return Object.fromEntries(Object.entries(rates).filter(([fault]) => fault in TO_COPIES));
}

/** A seed has only some of the faults. With all of them at once, the common ones would hide the rare ones. */
export function ratesFor(random: Random): Rates {
  const share = random.pick([0.15, 0.35, 0.6]);
  const chosen = Object.entries(FAULTS).filter(([fault]) => random.chance(fault.startsWith("tool") ? 0.5 : share));
  return Object.fromEntries(chosen.map(([fault, rate]) => [fault, rate * random.pick([0.3, 1, 2])]));
}
