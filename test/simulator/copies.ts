import type { Append, Store, StoredRun } from "../../src/index.ts";
import type { LoadPage, SeqText } from "../../src/stores/store.ts";
import type { Fault } from "./faults.ts";
import type { World } from "./world.ts";

// biome-ignore lint/suspicious/noExplicitAny: an editor sees only JSON.
type Any = any;

/** Edits that leave a snapshot well formed. */
const TO_SNAPSHOT: readonly ((snapshot: Any) => unknown)[] = [
  ({ control }) => {
    for (const call of control.turn?.calls ?? [])
      if (call.approval.kind === "asked")
        call.approval = { ...call.approval, kind: "approved", answer: { approved: true, by: null } };
  },
  ({ control }) => Object.assign(control.usage, { toolCalls: 0, modelCalls: 0, tokens: 0 }),
  ({ control }) => Object.assign(control, { givenUp: [], queue: [] }),
  (snapshot) => Object.assign(snapshot, { past: { count: 0, digest: "" } }),
];

/** Edits that leave a piece well formed. The second keeps the count of its calls. */
const TO_PIECE: readonly ((calls: Any[]) => Any[])[] = [
  (calls) => calls.slice(1),
  (calls) => calls.map(({ turn, index, exchange }) => ({ turn, index, exchange, tool: "lookup", input: {} })),
];

/**
 * Harm to snapshots and to pieces of the past, which only copy what the journal says. It strikes one read at a time, so
 * two readers may be given different things.
 */
export class Copies {
  private readonly world: World;
  private readonly store: Store;
  /** All that were ever stored, even those that the store has dropped or a restore has lost. */
  private readonly snapshots: (SeqText & { readonly run: string })[] = [];
  private readonly pieces: string[] = [];

  constructor(world: World, store: Store) {
    this.world = world;
    this.store = store;
  }

  stored({ id, head, snapshot }: Append) {
    if (snapshot) this.snapshots.push({ run: id, seq: head.seq + 1, text: snapshot.text });
    if (snapshot?.past) this.pieces.push(snapshot.past);
  }

  async load(run: string, after?: number, page?: LoadPage): ReturnType<Store["load"]> {
    const { random } = this.world;
    const answer = await this.store.load(run, after, page);
    if (typeof answer === "string" || !answer.snapshot || !page) return answer;
    const { seq, text } = answer.snapshot;
    const withText = (other: string) => ({ ...answer, snapshot: { seq, text: other } });
    if (this.strikes("snapshot torn", run)) return withText(text.slice(0, text.length / 2));
    if (this.strikes("snapshot swapped", run)) return withText(random.pick(this.snapshots).text);
    if (this.strikes("snapshot removed", run)) return this.store.load(run, after, { bytes: page.bytes });
    if (this.strikes("snapshot edited", run)) {
      const edited = JSON.parse(text);
      random.pick(TO_SNAPSHOT)(edited);
      return withText(JSON.stringify(edited));
    }
    const older = this.snapshots.filter((each) => each.run === run && each.seq < seq);
    if (older.length === 0 || !this.strikes("snapshot rolled back", run)) return answer;
    const snapshot = random.pick(older);
    return { ...((await this.store.load(run, snapshot.seq - 1, { bytes: page.bytes })) as StoredRun), snapshot };
  }

  async past(run: string, after: number, bytes: number) {
    const { random } = this.world;
    const pieces = await this.store.past(run, after, bytes);
    if (pieces.length === 0) return pieces;
    const piece = random.pick(pieces);
    const withText = (text: string) => pieces.map((each) => (each === piece ? { ...piece, text } : each));
    if (this.strikes("past torn", run)) return withText(piece.text.slice(0, piece.text.length / 2));
    if (this.strikes("past swapped", run)) return withText(random.pick(this.pieces));
    if (this.strikes("past removed", run)) return pieces.filter((each) => each !== piece);
    if (this.strikes("past rolled back", run)) return pieces.slice(0, -1);
    if (this.strikes("past edited", run))
      return withText(JSON.stringify(random.pick(TO_PIECE)(JSON.parse(piece.text))));
    return pieces;
  }

  private strikes(fault: Fault, run: string) {
    const struck = this.world.strikes(fault, run);
    if (struck) this.world.record({ kind: "copy harmed", run });
    return struck;
  }
}
