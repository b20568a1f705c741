import type { JSX } from "preact";
import type { Standing } from "../../api-types.ts";
import { When } from "../parts/small.tsx";
import { Text } from "../parts/text.tsx";

/** For a request that not just any one person can approve: who must, who has, and what the viewer's answer would do. */
export function Approvers(props: { readonly standing: Standing; readonly readOnly: boolean }): JSX.Element {
  const { needed, approvals } = props.standing;
  return (
    <section class="card padded stack tight" aria-label="Who must approve">
      <div>
        <h3>Who must approve</h3>
        <p class="lead">
          <Text>{needed}</Text>
        </p>
      </div>
      <div>
        {approvals.length === 0 && <p class="muted">Nobody has approved yet.</p>}
        {approvals.map(({ by, at }) => (
          <p key={by}>
            <Text>{by ?? "Someone"}</Text> approved {at !== undefined && <When at={at} />}
          </p>
        ))}
      </div>
      {!props.readOnly && (
        <p role="status">
          <strong>
            <Text>{yourPart(props.standing)}</Text>
          </strong>
        </p>
      )}
    </section>
  );
}

function yourPart({ viewer, roles, remaining }: Standing): string {
  if (viewer === "lacksRole") return `You do not have the role ${roles.join(" or ")}, so you cannot answer this.`;
  if (viewer === "approved") return `You have approved. Nothing is sent yet: it still needs ${remaining}.`;
  return remaining === undefined
    ? "Yours is the last approval that it needs. If you approve, it can be sent."
    : `If you approve, nothing is sent yet: it will still need ${remaining}. If you reject it, that is final.`;
}
