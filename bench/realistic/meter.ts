import { openStore, type Store } from "../../dist/index.js";

export type Cost = { readonly cpuMs: number; readonly kb: number };

/** The size of the text in a value, with 8 bytes for anything else. The benchmark's text is all ASCII. */
export function sizeOf(value: unknown): number {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object" || value === null) return 8;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  let bytes = 0;
  for (const member of Object.values(value)) bytes += sizeOf(member);
  return bytes;
}

/** Counts the CPU time of every thread, and so the garbage collector's too. */
export async function cpuMsOf(work: () => Promise<unknown>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

/** A store that counts what every one of its methods gives back. */
export async function meteredStore(location: string) {
  const inner = await openStore(location);
  let bytes = 0;
  const counted = <T>(answer: T): T => {
    bytes += sizeOf(answer);
    return answer;
  };
  const members = Object.entries(inner).map(([name, member]) => [
    name,
    typeof member !== "function" || name === "watch" ? member : (...args: unknown[]) => member(...args).then(counted),
  ]);
  return {
    store: Object.fromEntries(members) as Store,
    async costOf(work: () => Promise<unknown>): Promise<Cost> {
      const before = bytes;
      return { cpuMs: await cpuMsOf(work), kb: (bytes - before) / 1000 };
    },
    [Symbol.asyncDispose]: () => inner.close(),
  };
}

export function meanOf(costs: readonly Cost[]): Cost {
  const mean = (key: keyof Cost) => costs.reduce((sum, cost) => sum + cost[key], 0) / costs.length;
  return { cpuMs: mean("cpuMs"), kb: mean("kb") };
}
