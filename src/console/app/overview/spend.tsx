import type { JSX } from "preact";
import { counted } from "../../../util/words.ts";
import type { NamedSpend, Overview, Spend } from "../../api-types.ts";
import { amount, count, dollars } from "../format.ts";
import { Fact } from "../parts/small.tsx";
import { Text } from "../parts/text.tsx";
import { Chart } from "./chart.tsx";

function costOf({ usd, uncounted }: Spend): string {
  if (usd === undefined) return "Not counted";
  return uncounted > 0 ? `At least ${dollars(usd)}` : dollars(usd);
}

const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export function OverTime({ total, byDay }: Pick<Overview, "total" | "byDay">): JSX.Element {
  const days = byDay.map((day) => ({ ...day, name: DAY.format(new Date(day.name ?? 0)) }));
  const costs = days.map((day) => ({
    name: day.name,
    value: day.usd ?? 0,
    text: costOf(day),
    partial: day.uncounted > 0,
  }));
  const runs = days.map(({ name, runs: value }) => ({ name, value, text: counted(value, "run") }));
  return (
    <section class="card padded stack">
      <h2>Model cost and runs</h2>
      <dl class="totals">
        <Fact name="Model cost">{costOf(total)}</Fact>
        <Fact name="Runs started">{count(total.runs)}</Fact>
        <Fact name="Tokens">{amount("tokens", total.tokens)}</Fact>
      </dl>
      {total.uncounted > 0 && (
        <p class="warning">{`The cost of ${counted(total.uncounted, "model call")} is not counted, because no prices were set.`}</p>
      )}
      <div class="panels">
        <Chart title="Model cost each day" bars={costs} format={dollars} />
        <Chart title="Runs started each day" bars={runs} format={count} />
      </div>
      <details>
        <summary>Show as a table</summary>
        <SpendTable heading="Day (UTC)" rows={days.toReversed()} />
      </details>
    </section>
  );
}

/** `to` gives the address that a row leads to. */
export function SpendTable(props: {
  readonly heading: string;
  readonly rows: readonly NamedSpend[];
  readonly to?: (name: string) => string;
}): JSX.Element {
  const { heading, rows, to } = props;
  const most = Math.max(...rows.map(({ usd = 0 }) => usd));
  return (
    <table class="figures">
      <thead>
        <tr>
          <th scope="col">{heading}</th>
          <th scope="col">Runs</th>
          <th scope="col">Model cost</th>
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={row.name}>
            <th scope="row">
              {row.name !== null && to ? (
                <a href={to(row.name)}>
                  <Text>{row.name}</Text>
                </a>
              ) : (
                (row.name ?? "No tenant")
              )}
              <svg aria-hidden="true" width="100%" height="5">
                <rect width={`${most > 0 ? (100 * (row.usd ?? 0)) / most : 0}%`} height="5" rx="2" />
              </svg>
            </th>
            <td>{count(row.runs)}</td>
            <td>{costOf(row)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
