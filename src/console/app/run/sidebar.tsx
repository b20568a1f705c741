import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { counted } from "../../../util/words.ts";
import type { RunDetail, Verification } from "../../api-types.ts";
import { get, type Refusal, runPath } from "../client.ts";
import { Badge } from "../parts/badge.tsx";
import { Fact, When } from "../parts/small.tsx";
import { Text } from "../parts/text.tsx";
import { Budgets } from "./budgets.tsx";
import { Forks } from "./fork.tsx";

export function Sidebar({ run }: { readonly run: RunDetail }): JSX.Element {
  const { revision } = run;
  return (
    <aside class="stack">
      {revision && (
        <>
          <Budgets run={run} />
          <Forks id={run.id} />
          <section class="card padded stack tight">
            <h3>Details</h3>
            <dl class="facts">
              <Fact name="Model">
                <Text>{revision.model}</Text>
              </Fact>
              {revision.effort !== null && (
                <Fact name="Effort">
                  <Text>{revision.effort}</Text>
                </Fact>
              )}
              <Fact name="Policy">
                <Text>{revision.policy ?? "None"}</Text>
              </Fact>
              <Fact name="Agent version">{revision.version}</Fact>
              {revision.base !== null && (
                <Fact name="Base">
                  <Text>{revision.base}</Text>
                </Fact>
              )}
              <Fact name="Last activity">
                <When at={run.updatedAt} />
              </Fact>
              {run.wakeAt !== undefined && (
                <Fact name="Wakes">
                  <When at={run.wakeAt} />
                </Fact>
              )}
            </dl>
          </section>
        </>
      )}
      <Chain run={run} />
    </aside>
  );
}

/** Reading a run checks its whole chain. The button does so afresh, since the server reuses the read of a long run. */
function Chain({ run }: { readonly run: RunDetail }): JSX.Element {
  const [check, setCheck] = useState<{ busy?: true; ok?: boolean; text?: string }>({});
  function verify(): void {
    setCheck({ busy: true });
    get<Verification>(runPath(run.id, "verify")).then(
      ({ ok, problems }) =>
        setCheck({ ok, text: problems[0]?.reason.message ?? "Checked again: every digest matches." }),
      ({ message }: Refusal) => setCheck({ text: message }),
    );
  }
  const intact = check.ok === false ? false : run.readable;
  return (
    <section class="card padded stack tight" aria-label="Record">
      <div class="row">
        <h3>Record</h3>
        <span class="spacer" />
        <Badge look={intact ? ["Chain verified", "good"] : ["Does not verify", "bad"]} />
      </div>
      <p class="muted">
        {counted(run.checkpoint.seq, "commit")}, ending in{" "}
        <code title={run.checkpoint.digest}>{run.checkpoint.digest.slice(0, 12)}</code>
      </p>
      {check.text && (
        <p role="status">
          <Text>{check.text}</Text>
        </p>
      )}
      <button type="button" disabled={check.busy} onClick={verify}>
        Verify again
      </button>
    </section>
  );
}
