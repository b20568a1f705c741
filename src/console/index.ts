export type { Ability, Authenticate, Viewer } from "./access.ts";
export { type ConsoleHandler, type ConsoleOptions, createConsole } from "./handler.ts";
