// Who is asking, as the host tells the console and the chat.

import { KeelsonError } from "./errors.ts";
import { Validator } from "./validator.ts";

const ABILITIES = ["answer", "steer", "extend"] as const;

/** `answer` is approve, reject and resolve. `steer` is send, interrupt, retry and cancel. `extend` raises budgets and limits. */
export type Ability = (typeof ABILITIES)[number];

export type Viewer = {
  /** Recorded as `by` with all that this person does. */
  readonly by: string;
  /** Sees and changes only this tenant's runs. Leave it out for an operator who sees every tenant's. */
  readonly tenant?: string;
  /** Given with each approval and rejection. */
  readonly roles?: readonly string[];
  /** Default: all three in the console, and none in a chat. */
  readonly can?: readonly Ability[];
  /** May look, and change nothing, whatever `can` says. */
  readonly readOnly?: boolean;
};

export type KnownViewer = Required<Omit<Viewer, "tenant">> & { readonly tenant: string | null };

type Verdict = Viewer | Response | null | undefined;

/** Says who is asking. Nothing means 401. A `Response`, such as a redirect to your sign-in page, is sent as it is. */
export type Authenticate = (request: Request) => Verdict | Promise<Verdict>;

/** Checks the shape and not the class, since some servers replace the global `Response`. */
export function isResponse(verdict: Verdict): verdict is Response {
  return typeof (verdict as Response | undefined)?.arrayBuffer === "function";
}

/** Refuses a misspelt field, and a `tenant` that came out empty, since either would give a viewer more than was meant. */
export function checkedViewer(given: unknown): KnownViewer {
  const validator: Validator = new Validator("INVALID_VIEWER", "What authenticate returned");
  const viewer = validator.object(given, ["by", "tenant", "roles", "can", "readOnly"]);
  const { by, roles = [], readOnly = false } = viewer;
  const can = "can" in viewer ? viewer.can : ABILITIES;
  validator.at("readOnly").flag(readOnly);
  if (!Array.isArray(roles)) return validator.at("roles").refuse("must be a list of names");
  if (!Array.isArray(can) || !can.every((each) => ABILITIES.includes(each)))
    return validator.at("can").refuse(`must be a list, among ${ABILITIES.join(", ")}`);
  return {
    by: validator.at("by").name(by),
    tenant: "tenant" in viewer ? validator.at("tenant").name(viewer.tenant) : null,
    roles: roles.map((role) => validator.at("roles").name(role)),
    can: readOnly ? [] : can,
    readOnly: readOnly === true || can.length === 0,
  };
}

export function expectAble({ can }: KnownViewer, ability: Ability): void {
  if (can.includes(ability)) return;
  throw new KeelsonError("NOT_ALLOWED", `That needs "${ability}", which you do not have here. Ask someone who does.`);
}
