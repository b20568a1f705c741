import { userInfo } from "node:os";
import { defaultLocation } from "../runtime/store-location.ts";
import { usageError } from "./exit.ts";
import { shellWord, withoutPassword } from "./shell.ts";
import { stderr, stdout } from "./terminal/output.ts";
import { dim, indented, type Line } from "./terminal/text.ts";

export type GlobalOptions = {
  readonly store: string | undefined;
  readonly storeWasTyped: boolean;
  readonly tenant?: string | undefined;
  readonly json: boolean;
};

/** A placeholder in a suggested command, such as `<message>`. */
export type Blank = { readonly blank: string };
/** A command to type next, and what it does. */
export type Step = {
  readonly why: string;
  readonly verb: string;
  readonly operands?: readonly (string | Blank)[];
  readonly options?: readonly (string | Blank)[];
};

/** How the CLI was called: which store and tenant, and how to answer. */
export class Invocation {
  readonly json: boolean;
  private readonly named: string | undefined;
  private readonly storeWasTyped: boolean;
  private readonly namedTenant: string | undefined;

  constructor({ store, storeWasTyped, tenant, json }: GlobalOptions) {
    this.namedTenant = tenant;
    this.named = store;
    this.json = json;
    this.storeWasTyped = storeWasTyped;
  }

  /** Worked out on use, so that a command that needs no store is not refused for lack of one. */
  get store(): string {
    return this.named ?? defaultLocation();
  }

  /** Worked out on use, since the agent file's `.env` may name it. */
  get tenant(): string | undefined {
    return this.namedTenant ?? process.env.KEELSON_TENANT;
  }

  /** To pass over the tenant would do more than was asked. */
  expectNoTenant(what: string): void {
    if (this.tenant === undefined) return;
    throw usageError(`${what} covers every tenant. Leave out --tenant, and unset KEELSON_TENANT.`);
  }

  /** Whether the next command must be told the store. Most commands do not read the `.env` that may have named it. */
  private get repeatsStore(): boolean {
    return this.storeWasTyped || (this.named === undefined && process.env.KEELSON_STORE !== undefined);
  }

  /** Prints the API's object for `--json`, and otherwise the view of it. */
  async print(value: unknown, view: () => readonly Line[] | Promise<readonly Line[]>): Promise<void> {
    if (this.json) stdout.json(value);
    else stdout.lines(await view());
  }

  /** On a terminal, each replaces the one before. */
  progress(text: string): void {
    if (stderr.isTerminal) stderr.progress(dim(text));
    else if (!this.json) stderr.line(dim(text));
  }

  /** Each command has a line to itself, so that it can be copied whole. */
  next(steps: readonly Step[]): Line[] {
    if (steps.length === 0) return [];
    const lines = steps.flatMap((step): Line[] => [
      ...(step.why ? [[dim(`${step.why}:`)]] : []),
      ...indented([[{ text: this.command(step), style: "cyan" }]]),
    ]);
    const hadPassword = this.repeatsStore && withoutPassword(this.store) !== this.store;
    return [[], ...lines, ...(hadPassword ? [[dim("The store's password is left out. Put it in PGPASSWORD.")]] : [])];
  }

  private command({ verb, operands = [], options = [] }: Step): string {
    const tenant = this.tenant === undefined || verb === "worker" ? [] : ["--tenant", this.tenant];
    const flags = [...options, ...tenant, ...(this.repeatsStore ? ["--store", withoutPassword(this.store)] : [])];
    const dashed = operands.some((word) => typeof word === "string" && word.startsWith("-"));
    const words = dashed ? [...flags, "--", ...operands] : [...operands, ...flags];
    const viaNpx =
      process.env.npm_lifecycle_event === "npx" && /^\W?keelson\b/.test(process.env.npm_lifecycle_script ?? "");
    return [
      viaNpx ? "npx keelson" : "keelson",
      verb,
      ...words.map((word) => (typeof word === "string" ? shellWord(word) : `<${word.blank}>`)),
    ].join(" ");
  }
}

/** Who an answer is recorded under when `--by` is not given. */
export function osUser(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under an id that has no account.
    return `uid ${process.getuid?.()}`;
  }
}
