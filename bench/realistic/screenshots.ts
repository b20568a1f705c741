// The agent file of the `huge` row. Each result is 1 MB as base64.
import { randomBytes } from "node:crypto";
import { file } from "../../dist/index.js";
import { toolOf, walker } from "./agents.ts";

const PNG = Buffer.from("89504e470d0a1a0a", "hex");

export default walker(toolOf("read", () => file(Buffer.concat([PNG, randomBytes(750_000)]), "image/png")));
