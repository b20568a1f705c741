import type { JSX } from "preact";
import { useContext, useState } from "preact/hooks";
import { hasEnded } from "../../../core/state/status.ts";
import { counted } from "../../../util/words.ts";
import type { RunDetail } from "../../api-types.ts";
import { runPath } from "../client.ts";
import { count } from "../format.ts";
import { useLive, useTitle, ViewerContext } from "../hooks.ts";
import { causeOf, headlineOf, KINDS, kindOf } from "../inbox/words.ts";
import { StatusBadge } from "../parts/badge.tsx";
import { Labels, OfTenant, RunLink, Tabs, When } from "../parts/small.tsx";
import { Empty, Loaded, Notice } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { Excerpt } from "../parts/value.tsx";
import { link, type Route, requestLink } from "../route.ts";
import { RunList } from "../runs.tsx";
import { Conversation } from "./conversation.tsx";
import { Sidebar } from "./sidebar.tsx";
import { RetryButton, Steering } from "./steering.tsx";
import { StateChanges, Timeline } from "./timeline.tsx";

type Props = { readonly tab: string; readonly query: Route["query"] };

const TABS = { timeline: "Timeline", conversation: "Conversation", state: "State", children: "Child runs" };
const OUT_OF_BUDGET = "It stopped before going over the budget, and goes on once that is raised.";
const FEW_REQUESTS = 3;

export function RunScreen({ id, tab, query }: Props & { readonly id: string }): JSX.Element {
  useTitle(id);
  const { readOnly } = useContext(ViewerContext);
  const live = useLive<RunDetail>(runPath(id));
  return (
    <div class="page">
      <Loaded live={live}>
        {(run) => (
          <>
            <header class="run-heading">
              <div>
                <div class="row">
                  <h1>
                    <Text>{id}</Text>
                  </h1>
                  <StatusBadge status={run.status} />
                </div>
                <div class="row muted">
                  <span>
                    Agent{" "}
                    <a href={link(["runs"], { agent: run.agent })}>
                      <Text>{run.agent}</Text>
                    </a>
                    <OfTenant tenant={run.tenant} />
                    {run.parent !== undefined && (
                      <>
                        , child of <RunLink id={run.parent} />
                      </>
                    )}
                    {run.fork && (
                      <>
                        , a fork of <RunLink id={run.fork.of} /> from turn {count(run.fork.turn)}
                      </>
                    )}
                    , started <When at={run.createdAt} />
                  </span>
                  <Labels labels={run.labels} />
                </div>
              </div>
              {!readOnly && run.readable && !hasEnded(run.status) && run.told?.stop !== "cancel" && (
                <Steering run={run} />
              )}
            </header>
            <div class="run-body">
              <div class="stack">
                <Standing run={run} />
                {run.readable && (
                  <Tabs
                    label="Views"
                    class="tabs"
                    current={tab}
                    choices={TABS}
                    to={(each) => link(["runs", id, each])}
                  />
                )}
                {run.readable && <Tab key={JSON.stringify([tab, query])} run={run} tab={tab} query={query} />}
              </div>
              <Sidebar run={run} />
            </div>
          </>
        )}
      </Loaded>
    </div>
  );
}

/** Only links to the requests. They are answered on their own page, where live updates cannot move the buttons. */
function Standing({ run }: { readonly run: RunDetail }): JSX.Element {
  const { id, status, reason, remedy, pending, told, stuckChild, sharedBudget } = run;
  const [all, setAll] = useState(false);
  const needsOnlyAnswers =
    pending.length > 0 && (status !== "blocked" || pending.some(({ kind }) => kind === "failed"));
  return (
    <>
      {told?.stop && (
        <Notice
          tone="attention"
          title={told.stop === "cancel" ? "This run is being cancelled" : "This run is being interrupted"}
        >
          <p>
            It starts nothing new. A write that is already on its way is not taken back, and its outcome will show here.
          </p>
        </Notice>
      )}
      {told && told.messages > 0 && told.stop !== "cancel" && (
        <Notice tone="plain" title={`The agent has ${counted(told.messages, "message")} still to read`} />
      )}
      {(all ? pending : pending.slice(0, FEW_REQUESTS)).map((each) => (
        <Notice
          key={each.id}
          tone="attention"
          title={
            <>
              {KINDS[kindOf(each)].name}: <Text>{headlineOf(each)}</Text>
            </>
          }
        >
          <p>
            <Text>{each.reason}</Text>
          </p>
          <a class="button" href={requestLink(each)}>
            Review
          </a>
        </Notice>
      ))}
      {!all && pending.length > FEW_REQUESTS && (
        <button type="button" onClick={() => setAll(true)}>
          Show all {counted(pending.length, "request")}
        </button>
      )}
      {reason && !needsOnlyAnswers && (
        <Notice
          tone={status === "blocked" || status === "failed" ? "bad" : "plain"}
          title={`${stuckChild === undefined ? "" : "A child run is held up. "}${causeOf(reason, remedy ?? sharedBudget?.remedy)}`}
        >
          <p>
            <Text>{reason.code === "BUDGET_EXHAUSTED" ? OUT_OF_BUDGET : reason.message}</Text>
          </p>
          {stuckChild !== undefined && (
            <a
              class="button"
              href={link(["runs", stuckChild, ...(reason.code === "BUDGET_EXHAUSTED" ? ["blocked"] : [])])}
            >
              Go to the child run
            </a>
          )}
          {status === "blocked" && run.readable && (
            <div class="row">
              <a class="button" href={link(["runs", id, "blocked"])}>
                Review
              </a>
              {pending.length === 0 && <RetryButton run={run} />}
            </div>
          )}
        </Notice>
      )}
    </>
  );
}

function Tab({ run, tab, query }: Props & { readonly run: RunDetail }): JSX.Element {
  const { id } = run;
  switch (tab) {
    case "conversation":
      return <Conversation id={id} from={query.from} />;
    case "state":
      return (
        <>
          <section class="card">
            <header>
              <h3>State now</h3>
            </header>
            <div class="input">
              <Excerpt shown={run.state} runId={id} />
            </div>
          </section>
          <StateChanges id={id} from={query.from} />
        </>
      );
    case "children":
      return (
        <RunList
          filters={{ parent: id, tenant: query.tenant }}
          cursor={query.cursor}
          to={(cursor) => link(["runs", id, tab], { cursor })}
        >
          <Empty icon="list" title="No child runs">
            <p>Work that this run hands to another agent appears here.</p>
          </Empty>
        </RunList>
      );
    default:
      return <Timeline run={run} query={query} />;
  }
}
