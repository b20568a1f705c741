import type { ReconcileContext, Reconciled, ToolSettings } from "../agent/tool.ts";
import type { Awaitable, Unchecked } from "../agent/values.ts";
import { Validator } from "../util/validator.ts";

type Settings = ToolSettings<Unchecked, Unchecked, Unchecked>;

export type McpServerSettings = Pick<Settings, "effect" | "timeoutMs" | "limits" | "once" | "throttle"> & {
  /**
   * Whether an `isError` result with this text means that nothing happened. Servers also send one when a handler
   * throws halfway, so by default it is an unknown outcome, unless the tool is a read.
   */
  readonly refused?: (text: string) => boolean;
};

export type McpReconcileContext = ReconcileContext & {
  /** Calls one of the server's tools that counts as a read, picked or not. */
  readonly read: (tool: string, input: Record<string, unknown>) => Promise<Unchecked>;
};

export type McpToolSettings = McpServerSettings &
  Pick<Settings, "key" | "version" | "migrations" | "evidence"> & {
    /** What the model and the policy call it, in place of the prefix and the server's name for it. */
    readonly name?: string;
    readonly reconcile?: (input: Unchecked, context: McpReconcileContext) => Awaitable<Reconciled>;
  };

export type StdioServer = {
  readonly command: string;
  readonly args?: readonly string[];
  /** The server inherits only HOME, LOGNAME, PATH, SHELL, TERM and USER. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  readonly cwd?: string;
  /** Default `inherit`. */
  readonly stderr?: "inherit" | "ignore";
};

export type HeaderValues = Readonly<Record<string, string>>;

export type HttpServer = {
  readonly url: string | URL;
  /** A function is asked before each call, so it can give a fresh token. */
  readonly headers?: HeaderValues | (() => Awaitable<HeaderValues>);
};

/** Tools go by the server's names for them here. Settings at the top apply to each tool that lacks its own. */
export type McpOptions = (StdioServer | HttpServer) &
  McpServerSettings & {
    /** Only these tools. Default: all. */
    readonly pick?: readonly string[];
    readonly prefix?: string;
    readonly tools?: Readonly<Record<string, McpToolSettings>>;
    /** Tools that the server marks `readOnlyHint` count as reads. */
    readonly trustReadOnlyHint?: boolean;
    /** Whether the model is shown the server's `instructions` along with its tools. Default true. */
    readonly instructions?: boolean;
    /** How long connecting and listing the tools may take. Default 30,000. */
    readonly connectMs?: number;
    /** Told when a call is held back because its tool has changed or gone. A new `connectMcp` takes the change on. */
    readonly onChange?: (tool: string) => void;
  };

const SHARED = ["effect", "timeoutMs", "limits", "once", "throttle", "refused"];
const PER_TOOL = [...SHARED, "name", "key", "reconcile", "version", "migrations", "evidence"];
const GENERAL = [...SHARED, "pick", "prefix", "tools", "trustReadOnlyHint", "instructions", "connectMs", "onChange"];

export const OPTIONS: Validator = new Validator("INVALID_ARGUMENT", "connectMcp");

/** `defineAgent` checks the settings that all tools have. No refusal quotes a value, since many are secrets. */
export function checkOptions(options: McpOptions): void {
  const given = OPTIONS.object(options);
  OPTIONS.expect("command" in given !== "url" in given, "be given either a command or a url");
  if ("url" in options) checkHttp(options);
  else checkStdio(options);
  checkSettings(options, OPTIONS);
  if (options.pick !== undefined) checkTexts(options.pick, OPTIONS.at("pick"));
  const { prefix = "", trustReadOnlyHint = false, instructions = true } = options;
  OPTIONS.at("prefix").expect(/^[\w-]{0,32}$/.test(prefix), "be at most 32 letters, digits, _ or -");
  OPTIONS.at("trustReadOnlyHint").expect(typeof trustReadOnlyHint === "boolean", "be true or false");
  OPTIONS.at("instructions").expect(typeof instructions === "boolean", "be true or false");
  if (options.connectMs !== undefined) OPTIONS.at("connectMs").duration(options.connectMs);
  if (options.onChange !== undefined) OPTIONS.at("onChange").callback(options.onChange);
  for (const [name, settings] of Object.entries(OPTIONS.at("tools").object(options.tools ?? {}))) {
    const validator = OPTIONS.at("tools").at(name);
    checkSettings(validator.object(settings, PER_TOOL), validator);
  }
}

function checkSettings({ refused, reconcile, timeoutMs, name }: McpToolSettings, validator: Validator): void {
  if (refused !== undefined) validator.at("refused").callback(refused);
  if (reconcile !== undefined) validator.at("reconcile").callback(reconcile);
  if (timeoutMs !== undefined) validator.at("timeoutMs").duration(timeoutMs);
  if (name !== undefined) validator.at("name").name(name);
}

function checkStdio(server: StdioServer): void {
  OPTIONS.object(server, ["command", "args", "env", "cwd", "stderr", ...GENERAL]);
  OPTIONS.at("command").expect(typeof server.command === "string" && server.command !== "", "name a program");
  checkTexts(server.args ?? [], OPTIONS.at("args"));
  if (server.cwd !== undefined) OPTIONS.at("cwd").text(server.cwd, 4_096);
  OPTIONS.at("stderr").expect([undefined, "inherit", "ignore"].includes(server.stderr), 'be "inherit" or "ignore"');
  for (const [name, value] of Object.entries(OPTIONS.at("env").object(server.env ?? {}))) {
    const usable = typeof value === "string" && !value.includes("\0");
    OPTIONS.at("env").at(name).expect(usable, "be set, to text");
  }
}

function checkHttp(server: HttpServer): void {
  OPTIONS.object(server, ["url", "headers", ...GENERAL]);
  const url = URL.parse(String(server.url));
  OPTIONS.at("url").expect(url && /^https?:$/.test(url.protocol), "be an http:// or https:// URL");
  OPTIONS.at("url").expect(!url?.username && !url?.password, "hold no credentials. Put them in headers");
  if (typeof server.headers !== "function") checkHeaders(server.headers ?? {});
}

export function checkHeaders(headers: HeaderValues): void {
  OPTIONS.at("headers").expect(!(headers instanceof Headers), "be a plain object");
  for (const [name, value] of Object.entries(OPTIONS.at("headers").object(headers))) {
    const usable = typeof value === "string" && /^[\t\x20-\x7e\x80-\xff]*$/.test(value.trim());
    OPTIONS.at("headers").at(name).expect(usable, "be set, to one line of Latin-1 text");
  }
}

function checkTexts(value: unknown, validator: Validator): void {
  validator.expect(Array.isArray(value) && value.every((each) => typeof each === "string"), "be a list of strings");
}
