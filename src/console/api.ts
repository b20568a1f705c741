import { type Context, Hono } from "hono";
import { etag } from "hono/etag";
import type { Runtime } from "../runtime/api.ts";
import type { Resolution } from "../runtime/commands/answers.ts";
import type { ForkOptions } from "../runtime/commands/fork.ts";
import { internalsOf } from "../runtime/internals.ts";
import type { Run } from "../runtime/queries/run-view.ts";
import { KeelsonError } from "../util/errors.ts";
import { type Ability, expectAble, type KnownViewer } from "../util/viewer.ts";
import type { StoreView } from "./api-types.ts";
import { EarlierWrites } from "./earlier-writes.ts";
import { Inbox } from "./inbox.ts";
import { bodyOf, choiceOf, countOf, listOptionsOf, runIdOf } from "./input.ts";
import { LruCache } from "./lru-cache.ts";
import { overviewOf } from "./overview.ts";
import { requestView } from "./request-view.ts";
import { cacheKey, type Scope } from "./scope.ts";
import { Statuses } from "./statuses.ts";
import { lastTurnsOf } from "./timeline-items.ts";
import { detailOf, sliceOf } from "./views.ts";
import { WatchedRun } from "./watched-run.ts";

export type Env = { Bindings: { verdict: unknown }; Variables: { viewer: KnownViewer; scope: Scope } };

type Asked = {
  readonly runtime: Runtime;
  readonly id: string;
  readonly pending: string;
  readonly roles: readonly string[];
  readonly signed: Record<string, unknown> & { by: string };
};

/** `keys` are the fields that its body may have. */
type Action = readonly [
  needs: Ability | readonly Ability[],
  keys: readonly string[],
  act: (asked: Asked) => Promise<Run>,
];

const ACTIONS: Readonly<Record<string, Action>> = {
  "requests/:pending/approve": [
    "answer",
    ["input"],
    ({ runtime, id, pending, roles, signed }) => runtime.approve(id, pending, { ...signed, roles }),
  ],
  "requests/:pending/reject": [
    "answer",
    ["reason"],
    ({ runtime, id, pending, roles, signed }) => runtime.reject(id, pending, { ...signed, roles }),
  ],
  "requests/:pending/resolve": [
    "answer",
    ["happened", "output"],
    ({ runtime, id, pending, signed }) => runtime.resolve(id, pending, signed as Resolution),
  ],
  send: [
    "steer",
    ["message", "id"],
    ({ runtime, id, signed: { message, ...signed } }) => runtime.send(id, message, signed),
  ],
  extend: ["extend", ["budget", "limits", "from"], ({ runtime, id, signed }) => runtime.extend(id, signed)],
  interrupt: ["steer", [], ({ runtime, id, signed }) => runtime.interrupt(id, signed)],
  retry: ["steer", [], ({ runtime, id, signed }) => runtime.retry(id, signed)],
  // A fork spends again what its original spent after that turn.
  fork: [
    ["steer", "extend"],
    ["turn", "id"],
    ({ runtime, id, signed }) => runtime.fork(id, signed as unknown as ForkOptions),
  ],
  cancel: ["steer", ["reason"], ({ runtime, id, signed }) => runtime.cancel(id, signed)],
};

const WATCHED_RUNS = 64;
const WATCH_IDLE_MS = 20_000;
const TIMELINE_PAGE = 25;
const CONVERSATION_PAGE = 50;

export function createApi(): Hono<Env> {
  const inbox = new Inbox();
  const earlierWrites = new EarlierWrites();
  const statuses = new Statuses();
  const watches = new LruCache<WatchedRun>(WATCHED_RUNS, WATCH_IDLE_MS, (watch) => watch.stop());

  function watchOf(c: Context<Env>): WatchedRun {
    const [{ runtime, tenant }, id] = [c.var.scope, runIdOf(c)];
    const key = cacheKey(tenant, id);
    return watches.use(key, () => new WatchedRun(runtime, id, () => watches.drop(key)));
  }

  const acting =
    ([needs, keys, act]: Action) =>
    async (c: Context<Env>): Promise<Response> => {
      const { viewer, scope } = c.var;
      for (const ability of [needs].flat()) expectAble(viewer, ability);
      const [id, pending] = [runIdOf(c), c.req.param("pending") ?? ""];
      const signed = { ...(await bodyOf(c, keys)), by: viewer.by };
      try {
        return c.json(detailOf(await act({ runtime: scope.runtime, id, pending, roles: viewer.roles, signed })));
      } finally {
        // After a refusal too, since it means that what the caller saw was old.
        watches.peek(cacheKey(scope.tenant, id))?.forget();
      }
    };

  const api = new Hono<Env>();
  // Pages ask every few seconds, and mostly nothing has changed.
  api.get("*", etag());
  api.get("/viewer", (c) => c.json(c.var.viewer));
  api.get("/store", async (c) => {
    const { runtime } = c.var.scope;
    await internalsOf(runtime).readState();
    return c.json<StoreView>({ restored: runtime.health().restored });
  });
  api.get("/inbox", async (c) =>
    c.json(
      await inbox.page(
        c.var.scope.runtime,
        choiceOf(c, "kind", ["all", "approval", "uncertain", "blocked"]),
        c.req.query("cursor"),
      ),
    ),
  );
  api.get("/runs", async (c) =>
    c.json(await statuses.corrected(c.var.scope.runtime, await c.var.scope.runtime.summaries(listOptionsOf(c)))),
  );
  api.get("/search", async (c) =>
    c.json(
      await statuses.corrected(
        c.var.scope.runtime,
        await internalsOf(c.var.scope.runtime).search(c.req.query("q") ?? ""),
      ),
    ),
  );
  api.get("/overview", async (c) =>
    c.json(await overviewOf(c.var.scope, Number(choiceOf(c, "days", ["30", "7", "90"])))),
  );

  const run = api.basePath("/runs/:id");
  run.get("/", async (c) => {
    const latest = await watchOf(c).latest();
    return json(c, { ...detailOf(latest.run), told: latest.told });
  });
  run.get("/forks", async (c) => {
    const { id, tenant, family = id } = (await watchOf(c).latest()).run;
    const { runs } = await c.var.scope.runtime.list({ family });
    const forks = runs.filter((each) => each.fork?.of === id && each.tenant === tenant);
    return json(
      c,
      forks.map(({ id, status, fork }) => ({ id, status, fork })),
    );
  });
  run.get("/whole", async (c) => json(c, await c.var.scope.runtime.get(runIdOf(c))));
  run.get("/verify", async (c) => c.json(await c.var.scope.runtime.verify(runIdOf(c))));
  run.get("/requests/:pending", async (c) => {
    const { scope, viewer } = c.var;
    const view = await requestView(scope.runtime, runIdOf(c), c.req.param("pending"), viewer);
    return json(c, { ...view, open: view.open && { ...view.open, earlier: await earlierWrites.of(scope, view.open) } });
  });
  run.get("/timeline", async (c) => {
    const filter = choiceOf(c, "show", ["all", "events", "state"]);
    const turn = countOf(c.req.query("turn"), "turn");
    const watch = watchOf(c);
    const latest = await watch.latest();
    const all = await watch.timelineOf(latest);
    const items = all.filtered(filter, latest);
    const found = turn === undefined ? -1 : items.findIndex((item) => item.kind === "turn" && item.number >= turn);
    const slice = sliceOf(items, TIMELINE_PAGE, found < 0 ? countOf(c.req.query("from"), "from") : found);
    return json(c, { ...slice, items: slice.items.map((item) => all.render(item, latest)) });
  });
  run.get("/last-turns", async (c) =>
    json(c, await lastTurnsOf(c.var.scope.runtime, await watchOf(c).latest(), TIMELINE_PAGE)),
  );
  run.get("/messages", async (c) => {
    const from = countOf(c.req.query("from"), "from");
    const watch = watchOf(c);
    const latest = await watch.latest();
    const all = await watch.timelineOf(latest);
    const slice = sliceOf(all.conversation.items(latest), CONVERSATION_PAGE, from);
    return json(c, { ...slice, items: slice.items.map((item) => all.withCalls(item, latest)) });
  });
  run.get("/messages/:index", (c) => {
    const index = countOf(c.req.param("index"), "index") ?? 0;
    return nth(c, internalsOf(c.var.scope.runtime).messages(runIdOf(c)), index, "index");
  });
  run.get("/entries/:position", async (c) => {
    const before = (countOf(c.req.param("position"), "position") ?? 1) - 1;
    const { from, entries } = await internalsOf(c.var.scope.runtime).entries(runIdOf(c), { position: before });
    return nth(c, entries, before, "position", from?.position);
  });

  for (const [path, action] of Object.entries(ACTIONS)) run.post(`/${path}`, acting(action));
  return api;
}

/** Hono's own types recurse without end on a JSON value. */
function json(c: Context, value: unknown): Response {
  return c.json(value as object);
}

/** `passed` is how many come before the first of `items`. */
async function nth(
  c: Context,
  items: AsyncIterable<unknown>,
  index: number,
  name: string,
  passed = 0,
): Promise<Response> {
  let count = passed;
  for await (const item of items) if (count++ === index) return json(c, item);
  throw new KeelsonError("NOT_FOUND", `The run has nothing at that ${name}. It has ${count} in all.`);
}
