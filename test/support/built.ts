import { createRequire } from "node:module";

/** An entry point as built, which is a second copy of Keelson beside the source that tests import. */
export const builtCopy = createRequire(import.meta.url);
