import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RunDetail } from "../../api-types.ts";
import { runPath } from "../client.ts";
import { useCan, useLive } from "../hooks.ts";
import { StatusBadge } from "../parts/badge.tsx";
import { Copy, When } from "../parts/small.tsx";
import { Loaded, Notice } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { Excerpt } from "../parts/value.tsx";
import { link } from "../route.ts";
import { Meter } from "../run/budgets.tsx";
import { ExtendForm } from "../run/extend-form.tsx";
import { SharedBudget } from "../run/shared-budget.tsx";
import { CancelButton, RetryButton, SendButton } from "../run/steering.tsx";
import { Heading, ViewOnly } from "./about.tsx";
import { causeOf } from "./words.ts";

export function BlockedPane({ runId, onward }: { readonly runId: string; readonly onward: JSX.Element }): JSX.Element {
  const live = useLive<RunDetail>(runPath(runId));
  const [extended, setExtended] = useState(false);
  return (
    <Loaded live={live}>
      {(run) => {
        const reason = run.status === "blocked" ? run.reason : undefined;
        const title = reason ? causeOf(reason, run.remedy ?? run.sharedBudget?.remedy) : "This run is not blocked";
        return (
          <>
            <Heading run={run} title={title} href={link(["runs", runId, "blocked"])}>
              <StatusBadge status={run.status} />
              <span class="muted">
                Last activity <When at={run.updatedAt} />
              </span>
            </Heading>
            {reason && extended && (
              <Notice tone="attention" title="Your new total was stored, but the run is still blocked">
                <p>What it needs now is shown below.</p>
              </Notice>
            )}
            {reason ? (
              <Cause key={reason.message} run={run} onExtended={() => setExtended(true)} />
            ) : (
              <Notice tone={extended ? "good" : "plain"} title={extended ? "Extended" : "There is nothing to do here"}>
                {run.status === "ready" && <p>The run goes on as soon as a worker picks it up.</p>}
                {onward}
              </Notice>
            )}
            {run.readable && (
              <section class="background">
                <h3>The task</h3>
                <blockquote>
                  <Excerpt shown={run.task} runId={run.id} />
                </blockquote>
              </section>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Cause({ run, onExtended }: { readonly run: RunDetail; readonly onExtended: () => void }): JSX.Element {
  const [steers, extending] = [useCan("steer"), useCan("extend")];
  const { remedy, reason } = run;
  const report = `Run ${run.id} (agent ${run.agent}) is blocked. ${reason?.code}: ${reason?.message}\n${location.href}`;
  return (
    <>
      {run.sharedBudget ? (
        <SharedBudget {...run.sharedBudget} onDone={onExtended} />
      ) : remedy?.raise === "budget" ? (
        <>
          <p>The run stopped before going over its budget. Raise it, and the run goes on from where it is.</p>
          <div class="card padded">
            <Meter run={run} name={remedy.key} />
          </div>
        </>
      ) : (
        <>
          <p>
            {run.readable
              ? "The run has stopped, and its work so far is kept."
              : "The run cannot be read, so it does nothing more."}{" "}
            {adviceOn(run)}
          </p>
          <section class="card">
            <header>
              <code>{reason?.code}</code>
              <Copy text={report} label="Copy for an engineer" />
            </header>
            <p class="padded">
              <Text>{reason?.message ?? ""}</Text>
            </p>
          </section>
        </>
      )}
      {!steers && !extending && <ViewOnly />}
      {steers && reason?.code === "NO_PROGRESS" && (
        <div class="row">
          <SendButton run={run} />
        </div>
      )}
      {run.pending.length === 0 && <RetryButton run={run} />}
      {extending && remedy && <ExtendForm run={run} only onDone={onExtended} />}
      {steers && run.readable && (
        <div class="row muted">
          Not needed any more? <CancelButton run={run} />
        </div>
      )}
    </>
  );
}

function adviceOn({ reason, remedy, pending }: RunDetail): string {
  if (reason?.code === "NO_PROGRESS")
    return "See in its timeline what it keeps trying, and tell it what to do instead.";
  if (reason?.code === "DOWNGRADE_REFUSED" && pending.length > 0)
    return "Answer its open request, or ask an engineer to run the newer code.";
  return remedy ? "A higher limit may let it go on. If not, pass this to an engineer." : "Pass this to an engineer.";
}
