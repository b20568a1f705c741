// The process that `apart` begins.
import { finish } from "./row.ts";

const { url, name, args } = JSON.parse(process.argv[2] as string);
finish(await (await import(url))[name](...args));
