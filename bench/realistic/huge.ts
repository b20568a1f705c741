import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { figure, inScratchDirectory } from "../harness.ts";
import { type Finding, MB, PROFILING, type Row } from "./row.ts";

const HEAP_MB = 256;
const CLI = join(import.meta.dirname, "../../bin/keelson.js");
const AGENT = join(import.meta.dirname, "screenshots.ts");
/** The exit code of a run that stopped before its end. */
const STOPPED = 3;
// The heap's cap does not count buffers, so the process says what it really held.
const TELL_PEAK = `data:text/javascript,import { writeSync } from "node:fs";
  process.on("exit", () => writeSync(3, String(process.resourceUsage().maxRSS * 1024)));`;

export const huge: Row = {
  title: "one run of 1 MB screenshots, through the CLI",
  usual: 100,
  unit: "MB",
  measure: (turns) =>
    inScratchDirectory(async (directory) => {
      const exported = join(directory, "run.jsonl");
      const isWhole = () => statSync(exported).size > turns * MB;
      const cli = keelson.bind(null, join(directory, "runs.db"));
      const says = (text: string) => (output: string) => output.includes(text);
      return [
        cli("run", [AGENT, String(turns), "--id", "big"], says("suspended"), STOPPED),
        cli("resume", [AGENT, "big", "--wake"], says("suspended"), STOPPED),
        cli("list", [], says("big")),
        cli("show", ["big"], says("suspended")),
        cli("verify", ["big"]),
        cli("export", ["big", "--out", exported], isWhole),
        { ...cli("verify", [exported]), what: "verify, of the export" },
        cli("cancel", ["big"], says("ancel")),
        cli("delete", ["big", "--yes"]),
      ];
    }),
};

function keelson(store: string, command: string, args: string[], isRight = (_: string) => true, code = 0): Finding {
  const flags = [`--max-old-space-size=${HEAP_MB}`, "--import", TELL_PEAK, ...PROFILING];
  const began = performance.now();
  const { status, signal, stdout, stderr, output } = spawnSync(process.execPath, [...flags, CLI, command, ...args], {
    env: { KEELSON_STORE: store },
    stdio: ["ignore", "pipe", "pipe", "pipe"],
    encoding: "utf8",
    maxBuffer: 256 * MB,
  });
  const met = status === code && isRight(stdout + stderr);
  if (!met) console.error(`keelson ${command}: ${stdout.slice(-500)}${stderr.slice(0, 1_000)}`);
  const cost = `${figure((performance.now() - began) / 1000)} s, ${figure(Number(output[3]) / MB)} MB resident`;
  return {
    what: command,
    figure: met ? cost : `ended with ${signal ?? status}`,
    target: `works in a ${HEAP_MB} MB heap`,
    met,
  };
}
