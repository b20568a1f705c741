import { vi } from "vitest";

// Files share a process. Each gets its own copy of the tests' helpers, some of which hold state or register hooks.
vi.resetModules();
vi.useRealTimers();
vi.restoreAllMocks();
vi.unstubAllEnvs();
