// Which runs hold a user's chats. Ids outlive `delete`, and labels are never encrypted, so both hold only HMACs.

import { createHmac } from "node:crypto";
import type { Runtime } from "../runtime/api.ts";
import { internalsOf } from "../runtime/internals.ts";
import type { ChatState } from "../runtime/queries/chat-state.ts";
import type { Labels } from "../stores/store.ts";
import type { KnownViewer } from "../util/viewer.ts";

/** A chat, and the run that holds it now. There is no `state` until its first message. An edit makes the run `nextRunId`. */
export type Chat = {
  readonly runId: string;
  readonly nextRunId: string;
  readonly edited: boolean;
  readonly labels: Labels;
  readonly state: ChatState | undefined;
};

/** One user's chats with one agent. Nothing that a browser sends can name a run outside them. */
export class UserChats {
  /** The view of the user's tenant. */
  readonly runtime: Runtime;
  private readonly key: string;
  private readonly owner: readonly string[];

  private constructor(runtime: Runtime, key: string, owner: readonly string[]) {
    this.runtime = runtime;
    this.key = key;
    this.owner = owner;
  }

  static async of(whole: Runtime, agent: string, { by, tenant }: KnownViewer): Promise<UserChats> {
    const runtime = tenant === null ? whole : whole.forTenant(tenant);
    return new UserChats(runtime, await internalsOf(runtime).chatKey(), [agent, by]);
  }

  /** 128 bits that tell nothing of the user or the parts without the store's secret. */
  tag(...parts: readonly string[]): string {
    return createHmac("sha256", this.key)
      .update(JSON.stringify([...this.owner, ...parts]))
      .digest("hex")
      .slice(0, 32);
  }

  /** A task has no message id, so the label `chatStart` remembers which message it was. */
  startTags({ labels }: Chat, { id, content }: { readonly id: string; readonly content: unknown }): [string, string] {
    return [id, JSON.stringify(content)].map((part) => this.tag("start", labels.chat ?? "", part)) as [string, string];
  }

  /**
   * The only way from a chat to a run. The chat's tag names its first run, and the forks that replace it are numbered.
   * The highest holds the chat, whichever of the others have been pruned. No browser is told a run's id.
   */
  async open(chatId: string, messageId?: string): Promise<Chat> {
    const labels = this.labelsOf(chatId);
    const first = `chat_${labels.chat}`;
    const idOf = (number: number): string => (number === 0 ? first : `${first}_${number}`);
    const stateOf = (number: number): Promise<ChatState | undefined> =>
      internalsOf(this.runtime).chatState(idOf(number), messageId);
    let number = await this.latestFork(first);
    // An erased run is in no list. Asking for it throws, so the chat never falls back to a run that was replaced.
    while (await stateOf(number + 1)) number++;
    return {
      runId: idOf(number),
      nextRunId: idOf(number + 1),
      edited: number > 0,
      labels,
      state: await stateOf(number),
    };
  }

  /** Whether an edit has replaced its run since it was opened. */
  async hasMoved({ nextRunId }: Chat): Promise<boolean> {
    return (await internalsOf(this.runtime).chatState(nextRunId)) !== undefined;
  }

  /** A fork that an operator made has another id, and does not take the chat over. */
  private async latestFork(family: string): Promise<number> {
    const numbered = new RegExp(`^${family}_([1-9]\\d{0,8})$`);
    let cursor: string | undefined;
    do {
      const page = await this.runtime.summaries({ family, cursor, limit: 10 });
      const latest = Math.max(0, ...page.runs.map(({ id }) => Number(numbered.exec(id)?.[1] ?? 0)));
      if (latest > 0) return latest;
      ({ cursor } = page);
    } while (cursor !== undefined);
    return 0;
  }

  /** The top runs of one chat or of all, newest first. */
  async runIds(chatId?: string): Promise<string[]> {
    const labels = this.labelsOf(chatId);
    const ids: string[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.runtime.summaries({ labels, cursor, limit: 1_000 });
      ids.push(...page.runs.filter(({ parent }) => parent === undefined).map(({ id }) => id));
      ({ cursor } = page);
    } while (cursor !== undefined);
    return ids;
  }

  private labelsOf(chatId: string | undefined): Labels {
    return { chatUser: this.tag("user"), ...(chatId !== undefined && { chat: this.tag("chat", chatId) }) };
  }
}
