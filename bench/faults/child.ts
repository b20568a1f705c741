// One process of the application. It opens an agent, and does as its parent says.
import { type App, settings } from "./app.ts";

export type Command = { readonly method: keyof App; readonly args: [string, string] };

process.on("disconnect", () => process.exit());
const { open } = (await import(`./agents/${settings().agent}.ts`)) as { open(): Promise<App> };
const app = await open();
process.on("message", ({ method, args }: Command) => {
  void Promise.resolve(app[method]?.(...args)).then((result) => process.send?.({ result }));
});
process.send?.({});
