import type { Runtime } from "../../runtime/api.ts";
import { internalsOf } from "../../runtime/internals.ts";
import type { RunEvent } from "../../runtime/queries/events.ts";
import type { Run } from "../../runtime/queries/run-view.ts";
import { Timeline } from "../../runtime/queries/timeline.ts";
import { messageOf } from "../../util/errors.ts";
import { stdout } from "../terminal/output.ts";
import { bold, dim, indented, warn } from "../terminal/text.ts";
import { TimelineFormatter } from "./timeline-formatter.ts";

type Followed = { timeline: Timeline; readonly name: string; readonly prefix: string; unreadable?: true };

/** Prints a run and its children while this process drives them. */
export class LiveView {
  /** Set while the next answer or message is one that the user has just typed. */
  echoed = false;
  /** The top run's latest reply that has been printed. */
  lastReply: string | undefined;
  /** Resolves once every event so far has been printed. */
  printed: Promise<void> = Promise.resolve();
  private readonly runtime: Runtime;
  private readonly formatter = new TimelineFormatter("live");
  private readonly runs = new Map<string, Followed>();
  /** Events that wait while earlier entries are read from the store. */
  private readonly backlog: RunEvent[] = [];
  private top: string | undefined;
  private streamed = false;

  constructor(runtime: Runtime) {
    this.runtime = runtime;
  }

  /** Reads what a stored run and its children have done so far, because their next entries refer to that. */
  async recall(run: Run): Promise<void> {
    const followed = this.follow(run.id, run.agent);
    if (run.readable) await this.catchUp(run.id, followed, Infinity);
    for (const id of run.children) {
      const child = await this.runtime.get(id).catch(() => undefined);
      if (child) await this.recall(child);
    }
  }

  readonly onEvent = (event: RunEvent): void => {
    if (this.backlog.length === 0 && !this.skipsEntries(event)) this.print(event);
    else if (this.backlog.push(event) === 1) this.printed = this.printBacklog();
  };

  /** This process is not told of a child's first commit, or of what another process commits. */
  private skipsEntries(event: RunEvent): boolean {
    const { timeline, unreadable } = this.followedBy(event);
    return event.kind !== "delta" && !unreadable && event.position > timeline.position + 1;
  }

  private async printBacklog(): Promise<void> {
    for (const event of this.backlog) {
      if (this.skipsEntries(event)) await this.catchUp(event.runId, this.followedBy(event), event.position - 1);
      this.print(event);
    }
    this.backlog.length = 0;
  }

  private async catchUp(id: string, followed: Followed, upTo: number): Promise<void> {
    try {
      const { from, entries } = await internalsOf(this.runtime).entries(id, { position: upTo });
      const timeline = new Timeline(from);
      for await (const entry of entries) if (entry.position <= upTo) timeline.add(entry);
      followed.timeline = timeline;
    } catch (thrown) {
      followed.unreadable = true;
      stdout.line(warn(`The steps of run ${id} cannot be shown: `), messageOf(thrown));
    }
  }

  private print(event: RunEvent): void {
    const { timeline, prefix } = this.followedBy(event);
    const isTop = event.runId === this.top;
    if (event.kind === "delta") {
      // Children write at the same time, so each one's text waits until it is whole.
      if (isTop) stdout.quote(event.text);
      this.streamed ||= isTop;
      return;
    }
    if (event.position !== timeline.position + 1) return;
    const lines = this.formatter.format(timeline.add(event), isTop && this.streamed);
    if (isTop && event.kind === "proposal" && this.streamed) this.lastReply = event.text;
    if (event.kind === "intent" && event.child) this.follow(event.child.id, event.tool);
    if (isTop && (event.kind === "proposal" || event.kind === "unanswered" || event.kind === "summary")) {
      this.streamed = false;
      stdout.endLine();
    }
    if (this.echoed && (event.kind === "message" || event.kind === "answered")) this.echoed = false;
    else stdout.lines(isTop ? lines : indented(lines, dim(prefix)));
  }

  private followedBy(event: RunEvent): Followed {
    return this.runs.get(event.runId) ?? this.follow(event.runId, event.kind === "started" ? event.agent : event.runId);
  }

  private follow(id: string, name: string): Followed {
    if (this.top === undefined) stdout.line(bold(`Run ${id}`), dim(` (${name})`));
    this.top ??= id;
    const namesakes = [...this.runs.values()].filter((other) => other.name === name).length;
    const prefix = `  [${name}${namesakes > 0 ? ` ${namesakes + 1}` : ""}] `;
    const followed = this.runs.get(id) ?? { timeline: new Timeline(), name, prefix };
    this.runs.set(id, followed);
    return followed;
  }
}
