// Every command's usage. A command's code is imported only when it is called.

import { Command, Option } from "commander";
import { STATUSES } from "../core/state/status.ts";
import { DEFAULT_STORE } from "../runtime/store-location.ts";
import { DIMENSIONS } from "../stores/usage.ts";
import { VERSION } from "../util/version.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { Invocation, osUser } from "./invocation.ts";
import { among, duration, figures, integer, labels, moment, repeated, signedInteger } from "./values.ts";

/** Gets the command's arguments, and then its options. */
type Handler = (cli: Invocation, ...given: never[]) => Promise<ExitCode>;
type Declare = (usage: string, description: string, load: () => Promise<Handler>) => Command;

const user = osUser();
const by = (): Option => new Option("--by <name>", "who to record").default(user, "the OS user");
const lease = (): Option =>
  new Option("--lease <time>", "how soon after this process dies its runs can move (default: 15s)").argParser(duration);
const noInput = (): Option => new Option("--no-input", "never ask, even in a terminal");
const yes = (): Option => new Option("-y, --yes", "do not ask first");
const port = (description: string): Option => new Option("--port <n>", description).argParser(integer(0, 65_535));
const role = (): Option => new Option("--role <name>", "a role that you have; repeat it for more").argParser(repeated);
const outputFile = (): Option =>
  new Option("-f, --file <path>", "read that result from a file, or with - from standard input").conflicts("output");
const host = (): Option => new Option("--host <address>", "the address to listen on").default("127.0.0.1");

export async function runProgram(argv: readonly string[]): Promise<ExitCode> {
  const program = new Command("keelson")
    .description("Runs LLM agents that act on the real world, through crashes and deploys.")
    .addOption(
      new Option(
        "--store <location>",
        `a SQLite path or a postgres:// URL (default: ${DEFAULT_STORE}, except in production)`,
      ).env("KEELSON_STORE"),
    )
    .addOption(new Option("--tenant <name>", "act on this tenant's runs alone").env("KEELSON_TENANT"))
    .option("--json", "print the API's own objects, and nothing else")
    .version(VERSION)
    .configureHelp({
      showGlobalOptions: true,
      subcommandTerm: (each) => `${each.name()} ${each.usage().replace("[options]", "").trim()}`,
    })
    .configureOutput({ outputError: () => {} })
    .exitOverride()
    .addHelpText("after", "\nExit codes: 0 done, 1 failed or refused, 2 wrong usage, 3 the run needs someone.");

  let code: ExitCode = EXIT.done;
  const declare: Declare = (usage, description, load) =>
    program
      .command(usage)
      .description(description)
      .action(async (...given) => {
        const { store, tenant, json = false } = program.opts();
        const cli = new Invocation({
          store,
          tenant,
          json,
          storeWasTyped: program.getOptionValueSource("store") === "cli",
        });
        code = await (await load())(cli, ...(given as never[]));
      });
  program.commandsGroup("Drive runs (these load the agent file):");
  declareDriving(declare);
  program.commandsGroup("Answer and steer:");
  declareSteering(declare);
  program.commandsGroup("Schedule:");
  declareScheduling(declare);
  program.commandsGroup("Look:");
  declareLooking(declare);
  program.commandsGroup("Move, restore and erase:");
  declareKeeping(declare);
  program.commandsGroup("Help:").helpCommand(true);
  await program.parseAsync(argv, { from: "user" });
  return code;
}

function declareDriving(declare: Declare): void {
  const drive = () => import("./commands/drive.ts");
  starting(
    declare(
      "run <agent-file> [task]",
      "start a run, and drive it until it ends or must wait",
      async () => (await drive()).run,
    ),
  )
    .option("--id <id>", "the same id with the same task is the same run")
    .option("--detach", "only start it, for a worker to drive")
    .addOption(lease())
    .addOption(noInput());
  declare("resume <agent-file> <run>", "drive a stored run", async () => (await drive()).resume)
    .option("--wake", "end a suspension now, unless a conversation waits for its next message")
    .option("--expect <digest>", "refuse unless the run is at this checkpoint")
    .addOption(lease())
    .addOption(noInput());
  declare(
    "fork <run> [agent-file]",
    "retry a run from one of its turns, as a new run",
    async () => (await drive()).fork,
  )
    .requiredOption("--turn <n>", "the turn to take afresh, counting from 1", signedInteger)
    .option("--id <id>", "the same id with the same turn is the same fork")
    .option("--detach", "with an agent file: check the code, and leave the fork for a worker to drive")
    .addOption(by())
    .addOption(lease())
    .addOption(noInput());
  declare(
    "worker <agent-file>",
    "drive every run that is due, until stopped",
    async () => (await import("./commands/worker.ts")).worker,
  )
    .option("--concurrency <n>", "runs to drive at a time (default: 64)", integer(1, 100_000))
    .option("--until-idle", "exit once no run is due")
    .option("--time-limit <duration>", "release every run and exit within this long, such as 55s", duration)
    .option("--memory <MiB>", "what loaded runs may hold (default: follows the heap limit)", integer(1, 1_000_000))
    .addOption(lease())
    .addOption(port("serve /health and /metrics on this port"))
    .addOption(host());
  declare(
    "check <agent-file>",
    "say what this code would do to every live run",
    async () => (await import("./commands/check.ts")).check,
  )
    .option("--skip-unknown", "pass over the runs of agents that the file lacks")
    .option("--all", "list every run that is affected, not the first few of each kind");
  declare(
    "backtest <agent-file>",
    "say what this code would have done in past runs",
    async () => (await import("./commands/backtest.ts")).backtest,
  )
    .option("--since <when>", "from this time on, such as 2026-12-01, or 30d for that long ago", moment)
    .option("--agent <name>", "only this agent's runs")
    .option("--skip-unknown", "pass over the runs of agents that the file lacks")
    .option("--model", "also put a sample of the recorded turns to today's model and instructions")
    .option("--budget <name=n>", "the most that --model may spend, such as usd=5 or tokens=500_000", figures)
    .option("--sample <n>", "how many turns --model asks about (default: 100)", integer(1, 10_000))
    .option("--seed <n>", "the same seed picks the same turns (default: 0)", integer(0, Number.MAX_SAFE_INTEGER))
    .option("--all", "list every finding in full, not the first few of each kind");
}

function starting(command: Command): Command {
  return command
    .option("-f, --file <path>", "read the task from a file, or from standard input with -")
    .option("--agent <name>", "which of the file's agents to start")
    .option("--budget <name=n>", "lower a budget, such as turns=10 (repeatable)", figures)
    .option("--label <key=value>", "label the run (repeatable)", labels)
    .option("--priority <n>", "workers take higher ones first (default: 0)", signedInteger);
}

function declareScheduling(declare: Declare): void {
  const load = () => import("./commands/schedules.ts");
  starting(
    declare(
      "schedule <agent-file> [task]",
      "have workers start a run at set times",
      async () => (await load()).schedule,
    ),
  )
    .requiredOption("--id <id>", "the same id again replaces the schedule")
    .requiredOption("--cron <line>", 'minute, hour, day, month and weekday, such as "0 2 * * *"')
    .option("--time-zone <name>", "such as Europe/Berlin (default: UTC)");
  declare("unschedule <id>", "remove a schedule, and keep its runs", async () => (await load()).unschedule);
  declare("schedules", "list schedules, with their next and last ticks", async () => (await load()).schedules);
}

function declareSteering(declare: Declare): void {
  const answer = () => import("./commands/answer.ts");
  const steer = () => import("./commands/steer.ts");
  declare("approve <run> [pending]", "approve a call", async () => (await answer()).approve)
    .option("--input <json>", "approve this input, in place of the model's")
    .addOption(role())
    .addOption(by());
  declare("reject <run> [pending]", "reject a call", async () => (await answer()).reject)
    .option("--reason <text>", "what to tell the model")
    .addOption(role())
    .addOption(by());
  declare("resolve <run> [pending]", "say what became of an uncertain call", async () => (await answer()).resolve)
    .option("--happened", "it took effect; this also acknowledges a late write")
    .option("--output <json>", "its result, with --happened (default: null)")
    .addOption(outputFile())
    .addOption(new Option("--not-happened", "it did not, and no longer can").conflicts(["happened", "output", "file"]))
    .addOption(by());
  declare("complete <run> <key>", "give a deferred call its result", async () => (await answer()).complete)
    .option("--output <json>", "its result")
    .addOption(outputFile())
    .addOption(new Option("--error <text>", "it failed, and nothing happened").conflicts(["output", "file"]))
    .addOption(by());
  declare("send <run> [message]", "send a message to a run", async () => (await steer()).send)
    .option("-f, --file <path>", "read the message from a file, or from standard input with -")
    .addOption(new Option("--as <kind>", "default: json if it starts with {").choices(["text", "json"]))
    .option("--id <id>", "messages with the same id count once")
    .addOption(by());
  declare("extend <run>", "set new totals for a run's budget or limits", async () => (await steer()).extend)
    .option("--budget <name=n>", "such as turns=100 (repeatable)", figures)
    .option("--limit <name=n>", "such as resultBytes=20_000_000 (repeatable)", figures)
    .addOption(by());
  declare(
    "interrupt <run>",
    "end a run's turn, and keep the run until its next message",
    async () => (await steer()).interrupt,
  ).addOption(by());
  declare("cancel <run>", "end a run and its children for good", async () => (await steer()).cancel)
    .option("--reason <text>", "why")
    .addOption(by());
}

function declareLooking(declare: Declare): void {
  declare("list", "list runs, newest first", async () => (await import("./commands/list.ts")).list)
    .option("--status <status>", "one or more, with commas between", among(STATUSES))
    .option("--agent <name>", "only this agent's")
    .option("--label <key=value>", "only with this label (repeatable)", labels)
    .option("--parent <run>", "only this run's children")
    .option("--family <run>", "only this run's forks, and theirs")
    .option("--limit <n>", "runs to a page (default: 50)", integer(1, 1_000))
    .option("--cursor <cursor>", "go on from an earlier page");
  declare(
    "show <run>",
    "show a run's timeline, spend and next step",
    async () => (await import("./commands/show.ts")).show,
  )
    .option("--full", "cut no text or value short")
    .option("--checkpoint", "print the checkpoint instead, as JSON")
    .addOption(new Option("--journal", "print the journal's entries instead, as JSON").conflicts("checkpoint"))
    .addOption(
      new Option("--prompt <turn>", "print what the model was sent in that turn instead")
        .argParser(integer(0, Number.MAX_SAFE_INTEGER))
        .conflicts(["checkpoint", "journal"]),
    );
  declare(
    "writes",
    "list keyed and approved writes, newest first",
    async () => (await import("./commands/writes.ts")).writes,
  )
    .option("--tool <name>", "only this tool's")
    .option("--key <key>", "only under this key of that tool")
    .option("--limit <n>", "writes to a page (default: 50)", integer(1, 1_000))
    .option("--cursor <cursor>", "go on from an earlier page");
  declare("usage", "add up runs, calls, tokens and cost", async () => (await import("./commands/usage.ts")).usage)
    .option("--by <what>", "any of tenant, day, agent and model, with commas between (default: day)", among(DIMENSIONS))
    .option("--since <when>", "from this UTC day on, such as 2026-12-01, or 30d for that long ago", moment)
    .option("--until <when>", "up to this time, which is not included", moment);
  declare(
    "verify [run-or-file]",
    "check the store, a run or an export for damage",
    async () => (await import("./commands/transfer.ts")).verify,
  ).option("--run", "take the argument for a run, even if a file has that name");
  declare("ui", "serve the operators' console", async () => (await import("./commands/ui.ts")).ui)
    .addOption(port("default: any that is free"))
    .addOption(host())
    .option("--read-only", "look, but answer nothing")
    .addOption(by());
}

function declareKeeping(declare: Declare): void {
  const transfer = () => import("./commands/transfer.ts");
  const erase = () => import("./commands/erase.ts");
  declare("export <run...>", "print runs' commits, one to a line", async () => (await transfer()).exportRuns)
    .option("-o, --out <path>", "write them to a new file instead")
    .addOption(new Option("--move").hideHelp());
  declare(
    "import <file>",
    "add exported runs to the store (- is standard input)",
    async () => (await transfer()).importRuns,
  );
  declare("move", "move all of the store into another, for good", async () => (await transfer()).move).requiredOption(
    "--to <location>",
    "a SQLite path or a postgres:// URL",
  );
  declare(
    "confirm-restore [run...]",
    "stop marking new runs, and clear the marks of these",
    async () => (await import("./commands/restore.ts")).confirmRestore,
  )
    .option("--lossless", "nothing was lost, so clear every mark")
    .addOption(by());
  declare(
    "rekey",
    "encrypt the store under the first of KEELSON_KEYS",
    async () => (await import("./commands/rekey.ts")).rekey,
  );
  declare("prune", "erase runs that ended long ago", async () => (await erase()).prune)
    .requiredOption("--older-than <time>", "such as 30d", duration)
    .option("--agent <name>", "only this agent's")
    .option("--dry-run", "only count them")
    .addOption(yes());
  declare("delete <run>", "erase a run and its children", async () => (await erase()).deleteRun)
    .option("--force", "even if it has not ended")
    .addOption(yes());
}
