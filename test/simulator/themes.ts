import type { Rates } from "./faults.ts";
import type { Random } from "./random.ts";
import type { Release } from "./releases.ts";

/** What a seed leans towards. Whatever it leaves out is left to chance. */
export type Theme = {
  readonly rates?: Rates;
  readonly tools?: readonly string[];
  readonly disturbances?: readonly string[];
  readonly release?: Partial<Release>;
  readonly runs?: number;
  /** How many turns with calls each top run has. */
  readonly turns?: number;
  readonly callsPerTurn?: number;
  /** How likely a call is to be an earlier write again, and a commit to be followed by a message. */
  readonly repeats?: number;
  readonly chatter?: number;
  /** A parent is sent a message and then damaged, while its child works. */
  readonly parentsDamaged?: true;
  /** A child is cancelled part of the way, perhaps after a write. */
  readonly childrenCancelled?: true | "in mid-call";
  /** The story is that of tenants/story.ts. In a crowd, one tenant has started many runs before the others start any. */
  readonly tenants?: "few" | "crowd";
  /** In that story, each call's second attempt throws `RetryLater`. A throttle may delay it until the faults have stopped. */
  readonly retriesPutOff?: true;
  /** The story is that of fan-out/story.ts, under this budget if one is given. With `changesKey`, a deploy does that. */
  readonly fanOut?: { readonly budget?: object; readonly changesKey?: true };
  /** The story is that of jobs/story.ts. */
  readonly jobs?: true;
  /** The story is that of forks/story.ts. It says what the first fork is made of. */
  readonly forks?: "of a live run" | "of an ended run" | "that replace";
  /** A slow attempt takes this long, and its process goes on meanwhile. */
  readonly slowMs?: number;
  /** The store is put back to a backup. */
  readonly restore?: true;
  /** The faults stop with the restore, so it is confirmed while marked runs still have work to do. */
  readonly confirmedSoon?: true;
  /** `reconcile` takes this long to bring back what it has read, and is asked just before an attempt settles. */
  readonly ledgerMs?: number;
  /** While a request stays unanswered, the code is rolled back, and then given other instructions. */
  readonly olderCodeChanges?: true;
  /** A deploy comes before the first run, so there is older code to go back to. */
  readonly deployedBefore?: true;
  /** Most deploys change only the model. */
  readonly modelChanges?: true;
  /** Deploys make and undo this change, under the same version. */
  readonly stagesChange?: Release["stages"];
  readonly workers?: number;
  /** What the chatter is, if not always "hello". */
  readonly says?: readonly string[];
  /** The model makes the same calls in each turn, and they give the same. */
  readonly loops?: true;
  /** Half of the runs start with one of these. */
  readonly budgets?: readonly object[];
  /** Tools quote a secret of the environment, in errors and in what they read. */
  readonly echoesSecret?: true;
};

/** Damage is kept apart from the store, so a restore would not undo it. */
const RESTORE = { restore: true, rates: { "inbox item damaged": 0, "inbox item copied": 0 } } as const;

/** Some rules apply only when several things meet, which chance alone brings about too seldom. */
const THEMES: readonly Theme[] = [
  {
    tools: ["pay", "ship", "charge"],
    rates: { "tool attempt slow": 0.6, "tool refuses after the effect": 0.4 },
    disturbances: ["operator looks in", "explicit resume"],
    runs: 3,
    callsPerTurn: 2,
  },
  {
    tools: ["ship", "charge"],
    rates: { "tool request lost": 0.3, "tool response lost": 0.5, "tool refuses": 0.15 },
    disturbances: ["run deleted", "operator looks in"],
    runs: 3,
    repeats: 0.8,
  },
  {
    tools: ["audit", "pay", "email"],
    rates: { "tool response lost": 0.3, crash: 0.02 },
    release: { limits: "short limits" },
    disturbances: ["worker killed", "facts changed"],
    runs: 3,
    callsPerTurn: 3,
  },
  { tools: ["pay"], disturbances: ["rollback", "tool changed"], deployedBefore: true, runs: 3, callsPerTurn: 3 },
  {
    tools: ["clerk", "pay", "pay"],
    disturbances: ["message", "interrupt", "base moved"],
    chatter: 0.1,
    runs: 2,
    childrenCancelled: true,
  },
  { tools: ["pay"], disturbances: ["rollback"], deployedBefore: true, runs: 3, turns: 3, repeats: 0 },
  {
    tools: ["clerk", "pay"],
    disturbances: ["cancel", "disk fault"],
    runs: 3,
    chatter: 0.1,
    turns: 2,
    parentsDamaged: true,
  },
  {
    tools: ["pay", "email", "ship"],
    rates: { "past edited": 0.8, crash: 0.02, "model ends badly": 0.2 },
    turns: 3,
    release: { snapshots: "snapshots always", bulk: "short history" },
    disturbances: ["worker killed", "deploy", "disk fault"],
    repeats: 0.5,
  },
  {
    tools: ["ping", "ping", "pay", "clerk"],
    release: { approvers: true, policy: "p2", messages: "with receive", limits: "usual limits" },
    disturbances: ["worker killed", "deploy", "rollback", "facts changed"],
    runs: 3,
    turns: 2,
    callsPerTurn: 2,
    repeats: 0.2,
  },
  { tools: ["pay"], rates: { "tool attempt slow": 0.8 }, disturbances: [], runs: 3, slowMs: 12_000 },
  {
    tools: ["email"],
    rates: {
      "tool response lost": 0.6,
      "tool result malformed": 0.4,
      "model ends badly": 0.3,
      "inbox item damaged": 0.15,
      crash: 0.015,
    },
    release: { limits: "short limits", policy: "p1" },
    disturbances: ["worker killed"],
    runs: 3,
    turns: 2,
  },
  {
    tools: ["audit", "pay"],
    release: { limits: "short limits", policy: "p1" },
    disturbances: [],
    runs: 3,
    callsPerTurn: 2,
    repeats: 0,
    chatter: 0,
    turns: 4,
  },
  { tools: ["clerk", "pay"], disturbances: [], runs: 2, chatter: 0, repeats: 0, turns: 2, childrenCancelled: true },
  { ...RESTORE, repeats: 0.8 },
  { ...RESTORE, tools: ["ship"], runs: 3, repeats: 0.8 },
  { ...RESTORE, tools: ["ship", "charge"], rates: { ...RESTORE.rates, "tool request lands late": 0.7 } },
];

const TENANT_RATES = { ...RESTORE.rates, "hook fails": 0.1, "tool refuses": 0.15, "tool response lost": 0.2 };

const TENANT_THEMES: readonly Theme[] = [
  { tenants: "few", rates: TENANT_RATES },
  { tenants: "few", rates: { ...TENANT_RATES, crash: 0.01 }, tools: ["refund", "refund", "pay", "clerk"] },
  { tenants: "crowd", rates: TENANT_RATES },
  { tenants: "few", rates: TENANT_RATES, tools: ["email", "email", "lookup"] },
];

const JOBS: Theme = { jobs: true, rates: RESTORE.rates };

/** By the seed's remainder of 50, and a list's in turn. Adding one here changes no other seed's story, as adding to the lists above does. */
const THEMES_BY_SEED: Readonly<Record<number, Theme | readonly Theme[]>> = {
  11: { release: { pipeline: true }, tools: ["pay", "audit", "lookup"], runs: 2, turns: 3, chatter: 0.1 },
  12: {
    release: { pipeline: true },
    tools: ["audit", "audit", "pay", "email"],
    disturbances: ["deploy", "deploy again", "cancel"],
    modelChanges: true,
    runs: 3,
    turns: 3,
    chatter: 0,
  },
  17: { tools: ["pay", "email"], disturbances: ["functions take over"], runs: 3, turns: 4, callsPerTurn: 2 },
  18: {
    tools: ["pay"],
    release: { policy: "p1" },
    disturbances: ["rollback"],
    deployedBefore: true,
    runs: 3,
    turns: 3,
    repeats: 0,
    chatter: 0,
  },
  19: { tools: ["ship"], rates: { "tool attempt slow": 0.8 }, disturbances: [], runs: 3, slowMs: 12_000 },
  20: {
    tools: ["clerk"],
    release: { baseless: true },
    rates: { "hint lost": 0.9 },
    disturbances: [],
    runs: 3,
    turns: 2,
    childrenCancelled: "in mid-call",
  },
  21: [
    {
      runs: 1,
      turns: 30,
      release: { snapshots: "snapshots often" },
      tools: ["pay", "email", "audit", "lookup", "ship"],
    },
    { tools: ["audit", "audit", "pay"], disturbances: ["deploy", "base moved"], modelChanges: true, runs: 2, turns: 4 },
  ],
  22: [
    { tools: ["lookup", "email", "ship"], rates: { "tool request lost": 0.9 }, turns: 2, repeats: 0 },
    { rates: { "model rate limited": 0.93 }, disturbances: [], runs: 2, turns: 2 },
  ],
  24: [
    {
      tools: ["lookup", "pay"],
      rates: { crash: 0 },
      stagesChange: "drifted",
      disturbances: [],
      runs: 3,
      turns: 4,
      callsPerTurn: 1,
    },
    {
      tools: ["email", "ping", "pay"],
      rates: { "model calls a tool that it was not offered": 0.3 },
      stagesChange: "narrowed",
      disturbances: ["stages changed"],
      runs: 2,
      turns: 3,
    },
  ],
  25: [
    { release: { patient: true }, rates: { freeze: 0.12 }, disturbances: [], workers: 2, runs: 2, turns: 2 },
    {
      tools: ["ship"],
      rates: { "tool attempt slow": 0.7 },
      disturbances: [],
      workers: 2,
      runs: 2,
      turns: 4,
      repeats: 0,
    },
  ],
  26: [
    {
      tools: ["pay", "ping"],
      release: { messages: "without receive" },
      chatter: 0.5,
      disturbances: [],
      runs: 1,
      turns: 6,
    },
    { release: { messages: "with receive" }, chatter: 0.3, says: ["hello", "hold on"], runs: 1, turns: 3 },
    {
      tools: ["lookup"],
      loops: true,
      release: { limits: "short limits" },
      disturbances: ["worker killed"],
      turns: 6,
      chatter: 0,
    },
  ],
  28: [
    {
      tools: ["pay"],
      rates: { "tool refuses": 0.3 },
      disturbances: ["tool changed"],
      runs: 2,
      turns: 3,
      callsPerTurn: 3,
      repeats: 0,
    },
    { tools: ["charge"], rates: { crash: 0.05 }, disturbances: [], runs: 2, turns: 2, repeats: 0 },
    { rates: { "stage throws": 0.08 }, disturbances: ["explicit resume", "deploy"], runs: 2, turns: 4 },
  ],
  29: [
    { jobs: true, ...RESTORE },
    { forks: "of a live run", ...RESTORE },
  ],
  31: { fanOut: {}, rates: RESTORE.rates },
  32: { fanOut: { budget: { tokens: 1_200 } }, rates: { ...RESTORE.rates, "model hangs": 0.15 } },
  33: { fanOut: { budget: {}, changesKey: true }, rates: RESTORE.rates },
  34: { fanOut: {}, ...RESTORE },
  37: JOBS,
  38: JOBS,
  39: JOBS,
  41: [
    { ...RESTORE, confirmedSoon: true, tools: ["clerk"], runs: 3, turns: 4, repeats: 0, chatter: 0 },
    {
      tools: ["pay"],
      disturbances: [],
      deployedBefore: true,
      olderCodeChanges: true,
      runs: 3,
      turns: 3,
      repeats: 0,
      chatter: 0,
    },
  ],
  42: [
    {
      tenants: "few",
      tools: ["email"],
      rates: { ...TENANT_RATES, "tool response lost": 0.5 },
      retriesPutOff: true,
    },
    {
      tools: ["ship"],
      release: { policy: "p3" },
      rates: { "tool request lands late": 0.5, "tool request lost": 0.7, "hook fails": 0, crash: 0 },
      ledgerMs: 1_200,
      disturbances: [],
      runs: 2,
      turns: 4,
      chatter: 0,
    },
  ],
  45: { forks: "of a live run", rates: RESTORE.rates },
  46: { forks: "of an ended run", rates: RESTORE.rates },
  47: { forks: "that replace", rates: RESTORE.rates },
};

/** Each fifty seeds take the next of these, so that every theme of the main story meets every kind of agent. */
const VARIANTS: readonly Theme[] = [
  {},
  { release: { sums: true }, rates: { "model calls a tool that it was not offered": 0.2, "stage throws": 0.01 } },
  { release: { plain: true, baseless: true, messages: "without receive" } },
  {
    release: { priced: true },
    budgets: [{ usd: 0.02 }, { usd: 0.03 }, { resultBytes: 30 }, { argumentBytes: 60 }, { totalBytes: 100 }],
    echoesSecret: true,
  },
  { release: { sums: true, patient: true } },
];

export function themeFor(random: Random, seed: number): Theme {
  const round = Math.floor(seed / 50);
  const [roll, fixed] = [random.next(), [THEMES_BY_SEED[seed % 50] ?? []].flat()];
  const theme =
    fixed[round % fixed.length] ?? (roll >= 0.86 ? random.pick(TENANT_THEMES) : roll < 0.66 ? random.pick(THEMES) : {});
  const variant = VARIANTS[round % VARIANTS.length] as Theme;
  const needsStages = theme.release?.pipeline || theme.release?.messages === "with receive" || theme.stagesChange;
  if (theme.tenants || theme.fanOut || theme.jobs || theme.forks || (needsStages && variant.release?.plain))
    return theme;
  const [release, rates] = [
    { ...variant.release, ...theme.release },
    { ...variant.rates, ...theme.rates },
  ];
  return { ...variant, ...theme, release, rates };
}
