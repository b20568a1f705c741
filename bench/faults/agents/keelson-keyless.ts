import type { App } from "../app.ts";
import { open as openKeelson } from "./keelson.ts";

export const open = (): Promise<App> => openKeelson(false);
