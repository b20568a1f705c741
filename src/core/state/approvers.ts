// Who may answer a request for approval, and when enough of them have.

import type { EntryOf } from "../../journal/entry.ts";
import type { Quorum } from "../../journal/terms.ts";
import type { Call } from "./call.ts";

type Request = { readonly needs?: readonly Quorum[] };
type Person = { readonly by: string | null; readonly roles?: readonly string[] };

/** The fewest quorums that ask for all that these do, in a fixed order. One approval by anyone needs none. */
export function combined(quorums: readonly Quorum[]): Quorum[] {
  const most = (some: readonly Quorum[]): number => Math.max(1, ...some.map(({ count }) => count));
  const roles = [...new Set(quorums.flatMap(({ role }) => role ?? []))].sort();
  const named = roles.map((role) => ({ count: most(quorums.filter((each) => each.role === role)), role }));
  return most(quorums) > most(named) ? [...named, { count: most(quorums) }] : named;
}

/** It may take more than one approval, so its approvers must be told apart. */
export function needsSeveral({ needs = [] }: Request): boolean {
  return needs.length > 1 || needs.some(({ count }) => count > 1);
}

export function rolesOf({ needs = [] }: Request): string[] {
  return needs.flatMap(({ role }) => role ?? []);
}

/** "Ann" and "ann " are one person. Empty for nobody. */
export function personOf({ by }: Person): string {
  return (by ?? "").normalize("NFKC").trim().toLowerCase();
}

/** Why this person's answer cannot count. An edit `approves` too. */
export function whyNotAllowed(request: Request, person: Person, approves: boolean): string | undefined {
  const roles = rolesOf(request);
  if (roles.length > 0 && !roles.some((role) => person.roles?.includes(role)))
    return `needs the role ${roles.join(" or ")}, and the answer came without it`;
  if (approves && needsSeveral(request) && personOf(person) === "")
    return "needs several approvals, and the answer named nobody";
  return undefined;
}

export function isAmong(given: readonly Person[], person: Person): boolean {
  return given.some((each) => personOf(each) === personOf(person));
}

export function isMet({ needs = [{ count: 1 }] }: Request, given: readonly Person[]): boolean {
  return needs.every(
    ({ role, count }) => given.filter(({ roles }) => role === undefined || roles?.includes(role)).length >= count,
  );
}

/** The approvals of the call's latest request, oldest first. */
export function approvalsOf({ approval }: Call): readonly EntryOf<"answered">[] {
  return approval.kind === "none" ? [] : approval.given;
}

/** As in "2 people with the role finance". */
export function needsInWords(needs: readonly Quorum[]): string {
  const words = ({ role, count }: Quorum): string =>
    `${count === 1 ? "1 person" : `${count} people`}${role === undefined ? "" : ` with the role ${role}`}`;
  return needs.map(words).join(", and ");
}

/** The text under which the store lists a write's approvers: one name as it is, and several as JSON. */
export function listedApprovers(call: Call): string | null {
  const names = approvalsOf(call).flatMap(({ by }) => by ?? []);
  return names.length > 1 || names[0]?.startsWith("[") ? JSON.stringify(names) : (names[0] ?? null);
}

export function approversIn(listed: string | null): string[] {
  if (listed === null) return [];
  try {
    const names: unknown = JSON.parse(listed);
    return Array.isArray(names) ? names.map(String) : [listed];
  } catch {
    return [listed];
  }
}
