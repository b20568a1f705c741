// People with names and roles. Some try to answer what they may not, or to count twice, and some edit.
import type { Pending, Runtime } from "../../src/index.ts";
import type { World } from "./world.ts";

export const FINANCE = ["ann", "bob", "dee"];
const STAFF = [...FINANCE.map((by) => ({ by, roles: ["finance"] })), { by: "cy", roles: ["support"] }];

/** Whoever rejects has the role. */
export const REJECTER = STAFF[0];

type Anywhere = (what: string, call: (runtime: Runtime) => Promise<unknown>) => Promise<unknown>;

/** Several people approve at once, through different processes. Gives whether any answer was recorded. */
export async function approveTogether(world: World, anywhere: Anywhere, calm: boolean, run: string, pending: Pending) {
  const { random } = world;
  const people = calm ? STAFF : Array.from({ length: random.between(1, 3) }, () => random.pick(STAFF));
  const answers = people.map((person) => {
    const input = random.chance(calm ? 0.3 : 0.5) ? editOf(world, pending) : undefined;
    return anywhere(`${input ? "edit" : "approve"} ${pending.id} as ${person.by}`, (runtime) =>
      runtime.approve(run, pending.id, { ...person, input }),
    );
  });
  const recorded = (await Promise.all(answers)).some(Boolean);
  if (recorded || !calm) return recorded;
  // Every edit may have been refused, which leaves the request as it was.
  const plain = STAFF.map((person) =>
    anywhere(`approve ${pending.id} as ${person.by}`, (runtime) => runtime.approve(run, pending.id, person)),
  );
  return (await Promise.all(plain)).some(Boolean);
}

/** An edit is another deed, so it has an `op` of its own. The amounts of `ping` are in cents under every release. */
function editOf({ random }: World, { tool, input }: Pending) {
  if (tool !== "ping") return undefined;
  const op = `${(input as { op: string }).op}/${random.between(1, 1e6)}`;
  return { op, amount: random.pick([100, 400, 700, 900, 900, "a lot"]) };
}
