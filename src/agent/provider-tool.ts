// Tools that the provider runs inside a model call, such as its web search. No policy or Intent can come before them.
import type { LanguageModelV4, LanguageModelV4ProviderTool } from "@ai-sdk/provider";
import type { Validator } from "../util/validator.ts";
import type { Unchecked } from "./values.ts";

/** Settings of Keelson's own tools that would promise a guard which this tool does not get. */
const GUARDS = ["execute", "needsApproval", "key", "once", "reconcile", "evidence", "timeoutMs", "limits"];

export function isProviderTool(value: Unchecked): boolean {
  return value?.type === "provider";
}

export function compileProviderTool(name: string, tool: Unchecked, validator: Validator): LanguageModelV4ProviderTool {
  if (!tool.isProviderExecuted) {
    validator.refuse("is defined by the provider, but left to you to run. Write it as a tool of your own");
  }
  if (/\.mcp(_|$)/.test(tool.id)) {
    validator.refuse("has the provider call an MCP server, past the policy and the journal. Connect with connectMcp");
  }
  if (tool.effect !== "read") {
    validator.refuse(
      'is run by the provider, so its calls would bypass the policy and the journal. If it only reads, give it as { ...tool, effect: "read" }. Otherwise write it as a tool of your own',
    );
  }
  for (const key of GUARDS) {
    if (tool[key] !== undefined) validator.at(key).refuse("has no use, because the provider runs this tool");
  }
  return { type: "provider", id: tool.id, name, args: tool.args ?? {} };
}

/** Anthropic's MCP connector, Gemini's hosted agents, and declarations that go round the agent's `tools`. */
const RUNS_TOOLS = /^(mcp_?servers|connectors|agent|(additional_?)?tools)$/i;
/** Packages copy what these hold into the request. */
const PASSED_ON = /^(additionalModelRequestFields|extra_?body)$/i;

/** A tool that the provider runs has no policy, no intent and no result, and runs again when the call is retried. */
export function refuseRemoteTools(model: LanguageModelV4, providerOptions: unknown, validator: Validator): void {
  const { settings, config, agent } = model as {
    settings?: unknown;
    config?: { extraBody?: unknown };
    agent?: unknown;
  };
  for (const [name, options] of Object.entries(providerOptions ?? {})) {
    refuseToolOptions(options, validator.at("providerOptions").at(name));
  }
  for (const options of [settings, config?.extraBody, { agent }]) refuseToolOptions(options, validator.at("model"));
}

function refuseToolOptions(options: unknown, validator: Validator): void {
  for (const [key, value] of Object.entries(options ?? {})) {
    if (PASSED_ON.test(key)) refuseToolOptions(value, validator.at(key));
    if (!RUNS_TOOLS.test(key) || !value || value.length === 0) continue;
    validator
      .at(key)
      .refuse(
        "would have the provider run tools itself, with no policy and no record, and again at each retry. Remove it, and put the tools in `tools`: connectMcp() gives those of an MCP server",
      );
  }
}
