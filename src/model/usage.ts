import type { LanguageModelV4Usage } from "@ai-sdk/provider";

/** `input` includes the cache's tokens, and `output` the reasoning. A count that was left out is undefined. */
export type Tokens = Readonly<
  Record<"input" | "cacheRead" | "cacheWrite" | "output" | "reasoning", number | undefined>
>;

/** All that a provider reported. Some servers count reasoning or cached tokens apart, and the packages pass that on. */
export function tokensOf(usage: LanguageModelV4Usage | undefined): Tokens {
  const [cacheRead, cacheWrite] = [
    tokenCount(usage?.inputTokens?.cacheRead),
    tokenCount(usage?.inputTokens?.cacheWrite),
  ];
  const reasoning = tokenCount(usage?.outputTokens?.reasoning);
  const input = including(tokenCount(usage?.inputTokens?.total), (cacheRead ?? 0) + (cacheWrite ?? 0));
  const output = including(tokenCount(usage?.outputTokens?.total), reasoning ?? 0);
  // Reasoning that is shorter than the answer, or that is not listed, shows only in the server's own sum.
  const sum = tokenCount(usage?.raw?.total_tokens ?? usage?.raw?.totalTokenCount);
  const rest = input && sum ? sum - input : 0;
  return { input, cacheRead, cacheWrite, output: rest > (output ?? 0) ? rest : output, reasoning };
}

/** A total that is less than its part has left that part out. */
function including(total: number | undefined, part: number): number | undefined {
  return total !== undefined && total < part ? total + part : total;
}

export function tokenCount(tokens: unknown): number | undefined {
  return typeof tokens === "number" && tokens >= 0 && tokens <= 1e12 ? Math.ceil(tokens) : undefined;
}
