import { APPROVER_MUTANTS } from "./approvers.ts";
import { BACKTEST_MUTANTS } from "./backtests.ts";
import { CHOSEN_MUTANTS } from "./chosen.ts";
import { DEPLOY_MUTANTS } from "./deploys.ts";
import { FAN_OUT_MUTANTS } from "./fan-out.ts";
import { FLEET_MUTANTS } from "./fleet.ts";
import { FORK_MUTANTS } from "./forks.ts";
import { JOB_MUTANTS } from "./jobs.ts";
import { KEY_MUTANTS } from "./keys.ts";
import { LEASE_MUTANTS } from "./leases.ts";
import { LIMIT_MUTANTS } from "./limits.ts";
import { MACHINE_MUTANTS } from "./machine.ts";
import { ORDER_MUTANTS } from "./order.ts";
import { PEOPLE_MUTANTS } from "./people.ts";
import { SCHEDULE_MUTANTS } from "./schedules.ts";
import { SNAPSHOT_MUTANTS } from "./snapshots.ts";
import { STAGE_MUTANTS } from "./stages.ts";
import { TENANT_MUTANTS } from "./tenants.ts";
import { TIMER_MUTANTS } from "./timers.ts";
import { USAGE_MUTANTS } from "./usage.ts";
import { WRITE_MUTANTS } from "./writes.ts";

export const MUTANTS = [
  ...MACHINE_MUTANTS,
  ...WRITE_MUTANTS,
  ...PEOPLE_MUTANTS,
  ...BACKTEST_MUTANTS,
  ...CHOSEN_MUTANTS,
  ...APPROVER_MUTANTS,
  ...DEPLOY_MUTANTS,
  ...FLEET_MUTANTS,
  ...JOB_MUTANTS,
  ...KEY_MUTANTS,
  ...SNAPSHOT_MUTANTS,
  ...USAGE_MUTANTS,
  ...SCHEDULE_MUTANTS,
  ...TENANT_MUTANTS,
  ...FAN_OUT_MUTANTS,
  ...FORK_MUTANTS,
  ...LEASE_MUTANTS,
  ...STAGE_MUTANTS,
  ...TIMER_MUTANTS,
  ...LIMIT_MUTANTS,
  ...ORDER_MUTANTS,
];
