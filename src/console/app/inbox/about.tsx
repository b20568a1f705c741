import type { ComponentChildren, JSX } from "preact";
import type { RunDetail } from "../../api-types.ts";
import { Copy, Labels, OfTenant, RunLink } from "../parts/small.tsx";
import { Notice } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";

export function Heading(props: {
  readonly run: RunDetail;
  readonly title: string;
  readonly href: string;
  readonly children: ComponentChildren;
}): JSX.Element {
  const { run } = props;
  return (
    <header class="heading">
      <div class="row">
        {props.children}
        <span class="spacer" />
        <span class="wide-only">
          <Copy text={new URL(props.href, location.href).href} label="Copy link" />
        </span>
      </div>
      <h2>
        <Text>{props.title}</Text>
      </h2>
      <div class="row muted">
        <span>
          Agent <Text>{run.agent}</Text> in run <RunLink id={run.id} />
          <OfTenant tenant={run.tenant} />
          {run.parent !== undefined && (
            <>
              , for <RunLink id={run.parent} />
            </>
          )}
        </span>
        <Labels labels={run.labels} />
      </div>
    </header>
  );
}

export function ViewOnly(): JSX.Element {
  return <Notice tone="plain" title="You can view this, but not answer it" />;
}
