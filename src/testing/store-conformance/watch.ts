import assert from "node:assert/strict";
import { type Cases, DUE, eventually } from "./kit.ts";

export const watchCases: Cases = {
  // A store may lose any one hint, so the act is repeated until one is heard.
  async "watchers hear of due runs and of posts, until they stop"(kit, store) {
    await kit.add("held");
    let count = 0;
    const acts: Record<string, (id: string) => Promise<unknown>> = {
      "a new run": (id) => kit.add(id, DUE),
      "a post": (key) => kit.post("held", key),
      "a release": (id) => kit.park(id, { wakeAt: 1 }),
    };
    let afterStopping = 0;
    store.watch(() => afterStopping++)();
    let heard = 0;
    const stop = store.watch(() => heard++);
    for (const [what, act] of Object.entries(acts)) {
      // More than the needless hints that a store may give as it connects, or has yet to deliver.
      const enough = heard + 3;
      await eventually(`a watcher hears of ${what}`, async () => {
        await act(`n${count++}`);
        return heard >= enough;
      });
    }
    stop();
    assert.equal(afterStopping, 0);
  },
};
