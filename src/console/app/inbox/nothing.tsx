import type { JSX } from "preact";
import { counted } from "../../../util/words.ts";
import type { InboxPage } from "../../api-types.ts";
import { useLive } from "../hooks.ts";
import { Empty, Loaded } from "../parts/states.tsx";
import { link } from "../route.ts";

const NOUNS: Readonly<Record<string, string>> = {
  approval: "approval",
  uncertain: "uncertain action",
  blocked: "blocked run",
};

/** An empty list. It says that nothing needs a person only if that is so in every tab. */
export function Nothing({ kind, paged }: { readonly kind: string | undefined; readonly paged: boolean }): JSX.Element {
  if (paged) return <Empty icon="inbox" title="Nothing on this page" />;
  return kind !== undefined && Object.hasOwn(NOUNS, kind) ? <Elsewhere kind={kind} /> : <AllDone />;
}

function AllDone(): JSX.Element {
  return (
    <Empty icon="inbox" title="Nothing needs you">
      <p>Approvals, uncertain actions and blocked runs appear here as they come up.</p>
    </Empty>
  );
}

function Elsewhere({ kind }: { readonly kind: string }): JSX.Element {
  return (
    <Loaded live={useLive<InboxPage>("inbox")}>
      {({ items, cursor }) => {
        if (items.length === 0 && !cursor) return <AllDone />;
        const kinds = items.map(({ run, pending }) =>
          !pending || pending.kind === "failed" || (pending.kind === "approval" && run.status === "blocked")
            ? "blocked"
            : pending.kind,
        );
        return (
          <Empty icon="attention" title={`No ${NOUNS[kind]}s, but other things need you`}>
            {[...new Set(kinds)].map((other) => (
              <a key={other} href={link([], { kind: other })}>
                {cursor && "At least "}
                {counted(kinds.filter((each) => each === other).length, NOUNS[other] ?? other)}
              </a>
            ))}
          </Empty>
        );
      }}
    </Loaded>
  );
}
