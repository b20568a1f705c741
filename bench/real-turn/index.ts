// The CPU time of a turn with a real provider package, beside the AI SDK's own loops, which store nothing.
import { figure, inFreshProcess, median, onEmptyDatabase, printTable, spread } from "../harness.ts";
import type { Loop } from "./loop.ts";
import { startProvider } from "./provider.ts";

const LOOPS = { keelson: "Keelson, on SQLite", streamText: "AI SDK, streamText", generateText: "AI SDK, generateText" };

export async function realTurn(rounds: number): Promise<void> {
  await using provider = await startProvider();
  const samples = new Map(Object.keys(LOOPS).map((name) => [name as Loop["name"], [] as number[]]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, taken] of samples) {
      const measure = (store: string): Promise<number> =>
        inFreshProcess("real-turn/loop.ts", { name, url: provider.url, store } satisfies Loop);
      taken.push(await onEmptyDatabase(undefined, measure));
    }
  }
  const own = median(samples.get("keelson") as number[]);
  printTable(
    "CPU for a real turn",
    ["Loop", "Milliseconds", "Keelson's ratio"],
    [...samples].map(([name, taken]) => [LOOPS[name], spread(taken), `${figure(own / median(taken))}x`]),
  );
}
