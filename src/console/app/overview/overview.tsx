import type { ComponentChildren, JSX } from "preact";
import type { InboxPage, Overview, QuotaUse, ScheduleBrief, Top } from "../../api-types.ts";
import { count, inWords } from "../format.ts";
import { useLive, useNow, useTitle } from "../hooks.ts";
import { linkTo } from "../inbox/words.ts";
import { OfTenant, Tabs, When } from "../parts/small.tsx";
import { Loaded } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { addressOf, link, type Route } from "../route.ts";
import { OverTime, SpendTable } from "./spend.tsx";

const PERIODS = { 7: "7 days", 30: "30 days", 90: "90 days" };
const AGAIN_MS = 15_000;
const WAITING_SHOWN = 5;
/** A worker starts a run within moments of its time. */
const OVERDUE_MS = 60_000;

export function OverviewScreen({ query: { days = "30", tenant } }: Pick<Route, "query">): JSX.Element {
  useTitle("Overview");
  const live = useLive<Overview>(addressOf("overview", { days, tenant }), AGAIN_MS);
  const inbox = useLive<InboxPage>(addressOf("inbox", { tenant }), AGAIN_MS);
  return (
    <div class="page overview">
      <div class="row">
        <h1>
          Overview
          {tenant && (
            <>
              {" "}
              of <Text>{tenant}</Text>
            </>
          )}
        </h1>
        {tenant && <a href={link(["overview"], { days })}>Show all</a>}
        <span class="spacer" />
        <Tabs
          label="Period"
          class="segments"
          current={days}
          choices={PERIODS}
          to={(to) => link(["overview"], { days: to, tenant })}
        />
      </div>
      <Loaded live={live}>
        {({ total, byDay, byAgent, byTenant, quotas, schedules }) => (
          <>
            <OverTime total={total} byDay={byDay} />
            <div class="panels">
              <Panel title="By agent" top={byAgent} none="Nothing ran in these days.">
                <SpendTable heading="Agent" rows={byAgent.rows} to={(agent) => link(["runs"], { agent, tenant })} />
              </Panel>
              {byTenant && (
                <Panel title="By tenant" top={byTenant} none="Nothing ran in these days.">
                  <SpendTable
                    heading="Tenant"
                    rows={byTenant.rows}
                    to={(name) => link(["overview"], { days, tenant: name })}
                  />
                </Panel>
              )}
              <Loaded live={inbox}>{({ items }) => <Waiting items={items.slice(0, WAITING_SHOWN)} />}</Loaded>
              <Panel title="Quotas" top={quotas} none="No quota has been used in its current period.">
                {quotas.rows.map((quota) => (
                  <Quota key={JSON.stringify([quota.per, quota.tenant, quota.name, quota.every])} quota={quota} />
                ))}
              </Panel>
              <Panel title="Schedules" top={schedules} none="Nothing is scheduled.">
                {schedules.rows.map((each) => (
                  <Schedule key={JSON.stringify([each.tenant, each.id])} schedule={each} />
                ))}
              </Panel>
            </div>
          </>
        )}
      </Loaded>
    </div>
  );
}

function Waiting({ items }: Pick<InboxPage, "items">): JSX.Element {
  return (
    <Panel title="Waiting longest" top={{ rows: items, total: items.length }} none="Nothing needs a person.">
      {items.map((item) => {
        const { run, pending, since } = item;
        const to = linkTo(item);
        return (
          <p key={to}>
            <a href={to}>
              <Text>{pending ? inWords(pending.tool) : "Blocked run"}</Text>
            </a>
            <span class="hint">
              <Text>{run.id}</Text>
              <OfTenant tenant={run.tenant} />, <When at={since} />
            </span>
          </p>
        );
      })}
    </Panel>
  );
}

function Quota({ quota: { name, per, tenant, every, until, used, max } }: { readonly quota: QuotaUse }): JSX.Element {
  const share = max ? used / max : 0;
  return (
    <div>
      <label class={`meter ${share >= 1 ? "bad" : share >= 0.8 ? "attention" : "active"}`}>
        <Text>{inWords(name)}</Text>
        <span>
          {count(used)}{" "}
          <span class="muted">{max === null ? "used" : `of ${count(max)} (${Math.floor(100 * share)}%)`}</span>
        </span>
        <progress value={share} />
      </label>
      <span class="hint">
        {every ? `Each ${every}` : "In all"}
        {per === "store" ? ", shared by all runs" : <OfTenant tenant={tenant} />}
        {until !== null && (
          <>
            . Starts again <When at={until} />
          </>
        )}
      </span>
    </div>
  );
}

function Schedule({ schedule }: { readonly schedule: ScheduleBrief }): JSX.Element {
  const { id, tenant, agent, cron, timeZone, nextAt, lastRun, problem } = schedule;
  const overdue = useNow() - nextAt > OVERDUE_MS;
  return (
    <p>
      <b>
        <Text>{id}</Text>
      </b>
      : {overdue ? "not started, though due" : "next"} <When at={nextAt} />
      <span class="hint">
        <Text>{agent}</Text>
        <OfTenant tenant={tenant} />
        {cron && (
          <>
            , <code>{cron}</code> ({timeZone})
          </>
        )}
        {lastRun && (
          <>
            . <a href={link(["runs", lastRun], { tenant: tenant ?? undefined })}>Latest run</a>
          </>
        )}
      </span>
      {problem && (
        <span class="warning">
          <Text>{problem}</Text>
        </span>
      )}
    </p>
  );
}

/** `none` is said in place of the children while `top` is empty. */
function Panel(props: {
  readonly title: string;
  readonly top: Top<unknown>;
  readonly none: string;
  readonly children: ComponentChildren;
}): JSX.Element {
  const { rows, total } = props.top;
  return (
    <section class="card padded stack tight">
      <h2>{props.title}</h2>
      {total === 0 ? <p class="muted">{props.none}</p> : props.children}
      {total > rows.length && <p class="hint">{`The first ${rows.length} of ${count(total)}.`}</p>}
    </section>
  );
}
