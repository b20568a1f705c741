import { styleText } from "node:util";
import { GUTTER, type Line, visible, visibleJson } from "./text.ts";

/** One of the process's two output streams. */
export class Output {
  /** Why a write to the stream failed. A reader that closed the pipe early does not count. */
  fault: Error | undefined;
  private readonly stream: NodeJS.WriteStream;
  private readonly send: NodeJS.WriteStream["write"];
  private broken = false;
  /** What the cursor's line holds, while it is not at the start of one. */
  private open: "quote" | "progress" | undefined;
  /** Text held back until more arrives: trailing line breaks, or the first half of a surrogate pair. */
  private held = "";

  constructor(stream: NodeJS.WriteStream) {
    this.stream = stream;
    this.send = stream.write.bind(stream);
    // A broken stream must not end the process, because a tool may be in the middle of a write.
    stream.on("error", (error: NodeJS.ErrnoException) => {
      if (!this.broken && error.code !== "EPIPE") this.fault = error;
      this.broken = true;
    });
  }

  get isTerminal(): boolean {
    return this.stream.isTTY === true;
  }

  line(...line: Line): void {
    this.lines([line]);
  }

  lines(lines: readonly Line[]): void {
    if (lines.length === 0) return;
    this.endLine();
    this.write(lines.map((line) => `${this.rendered(line)}\n`).join(""));
  }

  json(value: unknown, indent: number = this.isTerminal ? 2 : 0): void {
    this.endLine();
    this.write(`${visibleJson(JSON.stringify(value, null, indent))}\n`);
  }

  /** As `json` of an array, an item at a time. */
  async jsonList(items: AsyncIterable<unknown>, indent: number = this.isTerminal ? 2 : 0): Promise<void> {
    const close = indent > 0 ? "\n]" : "]";
    let before = "[";
    for await (const item of items) {
      this.write(before + visibleJson(JSON.stringify([item], null, indent).slice(1, -close.length)));
      before = ",";
      if (!(await this.ready())) return;
    }
    this.write(`${before === "[" ? "[]" : close}\n`);
  }

  /** Waits for a slow reader, so that long output does not pile up in memory. False once nobody is reading. */
  async ready(): Promise<boolean> {
    if (this.stream.writableNeedDrain || this.stream.errored) await this.flush();
    return !this.broken;
  }

  /** Writes text that a digest covers, and so must not change. It is escaped only on a terminal. */
  exact(jsonLines: string): void {
    this.write(this.isTerminal ? visibleJson(jsonLines) : jsonLines);
  }

  /** Adds to a quotation that is still being written. */
  quote(chunk: string): void {
    const text = this.held + chunk.replaceAll("\r", "");
    let end = text.length - Number(/[\ud800-\udbff]/.test(text.at(-1) ?? ""));
    while (text[end - 1] === "\n") end--;
    this.held = text.slice(end);
    if (end === 0) return;
    const gutter = this.rendered([GUTTER]);
    const lines = text.slice(0, end).split("\n");
    this.write((this.open ? "" : gutter) + lines.map((line) => visible(line, true)).join(`\n${gutter}`));
    this.open = "quote";
  }

  /** A line that the next one replaces. For terminals only. */
  progress(...line: Line): void {
    this.endLine();
    this.write(this.rendered(line));
    this.open = "progress";
  }

  endLine(): void {
    if (this.open) this.write(this.open === "quote" ? "\n" : "\r\x1b[K");
    this.open = undefined;
    this.held = "";
  }

  /** Resolves once all output has left the process, or the stream has failed. */
  async flush(): Promise<void> {
    this.endLine();
    if (!this.broken) await new Promise((resolve) => this.send("", resolve));
    // A failed write is reported a tick after its callback.
    await new Promise(setImmediate);
  }

  private write(text: string): void {
    if (!this.broken) this.send(text);
  }

  private rendered(line: Line): string {
    const spans = line.map((piece) => (typeof piece === "string" ? { text: piece } : piece));
    return spans
      .map(({ text, style, prose }) =>
        style ? styleText(style, visible(text, prose), { stream: this.stream }) : visible(text, prose),
      )
      .join("");
  }
}

export const stdout: Output = new Output(process.stdout);
export const stderr: Output = new Output(process.stderr);

/** Sends whatever the agent's own code prints to standard error, so that standard output holds only JSON. */
export function reserveStdout(): void {
  process.stdout.write = process.stderr.write.bind(process.stderr);
}
