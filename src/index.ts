export { defineAgent } from "./agent/agent.ts";
export {
  type Agent,
  type AgentCode,
  type AgentSettings,
  type AgentTypes,
  type Configuration,
  type Fallback,
  isAgent,
  type Prices,
  type QuotaSettings,
  type ToolSet,
  type Transition,
} from "./agent/config.ts";
export { gitRevision } from "./agent/git-revision.ts";
export { type Deferred, defer, RetryLater } from "./agent/later.ts";
export { allow, ask, type CallOf, deny, type OutcomeOf, type Policy } from "./agent/policy.ts";
export { jsonSchema, type Schema } from "./agent/schema.ts";
export {
  type DynamicTool,
  type DynamicTools,
  defineTool,
  type ReconcileContext,
  type Reconciled,
  type Tool,
  type ToolContext,
  ToolError,
  type ToolSettings,
} from "./agent/tool.ts";
export type { Awaitable, Frozen, Jsonified } from "./agent/values.ts";
export {
  answerFromChat,
  type ChatAnswerOptions,
  type ChatRequest,
  readChatRequest,
  type UIMessage,
  type UIOptions,
  type UIStreamOptions,
  uiMessageStream,
  uiMessages,
} from "./chat/index.ts";
export type { Figures } from "./core/state/budget.ts";
export { DEFAULT_BUDGET } from "./core/state/budget.ts";
export type { Verdict } from "./core/state/call.ts";
export type { Checkpoint, RevisionFields } from "./core/state/checkpoint.ts";
export { DEFAULT_LIMITS } from "./core/state/limits.ts";
export type { DeferredCall } from "./core/state/parked.ts";
export type { Pending, PendingMessage } from "./core/state/pending.ts";
export type { Status } from "./core/state/status.ts";
export { type Decided, decide } from "./core/upgrade/decide.ts";
export type { Entry, ProviderCall, Source } from "./journal/entry.ts";
export { type FileValue, file, isFile } from "./journal/file.ts";
export type { Budget, Change, Concern, Decision, Limits, Quorum, Usage } from "./journal/terms.ts";
export type { RekeyReport } from "./keys/rekey.ts";
export type { DriveOptions, Health, RunOf, Runtime, RuntimeOptions } from "./runtime/api.ts";
export type { BacktestOptions } from "./runtime/backtest/backtest.ts";
export type { ChangedTurn, ModelReport, UnjudgedTurn } from "./runtime/backtest/model-report.ts";
export type { BacktestedRun, BacktestReport, ChangedCall, DivergedStage, Unjudged } from "./runtime/backtest/report.ts";
export type { ApproveOptions, Approver, By, Resolution } from "./runtime/commands/answers.ts";
export type { CheckedRun, CheckOptions, CheckOutcome, CheckReport } from "./runtime/commands/check.ts";
export type { CallResult } from "./runtime/commands/complete.ts";
export type { ForkOptions } from "./runtime/commands/fork.ts";
export type { MoveReport } from "./runtime/commands/move.ts";
export type { ConfirmOptions, ConfirmReport } from "./runtime/commands/restore.ts";
export type { PruneOptions, PruneReport } from "./runtime/commands/retention.ts";
export type { StartOptions } from "./runtime/commands/start.ts";
export type { Extension } from "./runtime/commands/steering.ts";
export { CommitError } from "./runtime/driver/commit-error.ts";
export type { WorkOptions, WorkReport } from "./runtime/fleet/work-options.ts";
export { type Verification, verifyExport, verifyExportStream } from "./runtime/io/export-file.ts";
export type { LogRecord } from "./runtime/log.ts";
export type { EventOptions, JournalEntry, RunEvent } from "./runtime/queries/events.ts";
export type { ListOptions, Page } from "./runtime/queries/listing.ts";
export type { Message, MessageCall } from "./runtime/queries/messages.ts";
export type { Run, RunSummary } from "./runtime/queries/run-view.ts";
export type { UsageDimension, UsageOptions, UsageTotal } from "./runtime/queries/usage.ts";
export type { WriteSummary, WritesOptions, WritesPage } from "./runtime/queries/writes.ts";
export { createRuntime } from "./runtime/runtime.ts";
export type { ScheduleOptions } from "./runtime/schedules/commands.ts";
export type { Schedule } from "./runtime/schedules/record.ts";
export { memoryStore } from "./stores/memory/index.ts";
export { openStore, postgresStore } from "./stores/open.ts";
export { sqliteStore } from "./stores/sqlite/index.ts";
export type * from "./stores/store.ts";
export type { Clock } from "./util/clock.ts";
export type { ErrorCode, OutcomeCode } from "./util/codes.ts";
export { KeelsonError, type Reason } from "./util/errors.ts";
export type { Json } from "./util/json.ts";
