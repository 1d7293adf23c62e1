// Passes hooks to `throughline recorder`. Nothing here waits for it, and nothing that fails here reaches a turn.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { observe } from "./hooks.js";

const MAX_WAITING_BYTES = 32 << 20;
const MAX_LOSSES = 1000;
const RESTART_AFTER_MS = 5000;
const CONTEXT_FIELDS = ["runId", "sessionId", "trigger", "jobId", "channel", "messageProvider", "senderId", "chatId"];

const shared = (globalThis[Symbol.for("throughline.recorder")] ??= { child: null, failedAt: 0, losses: new Map() });

function start(api, command) {
  const [program, ...args] = command.with(command.indexOf("bridge"), "recorder");
  const child = spawn(program, args, { stdio: ["pipe", "ignore", "pipe"] });
  const ended = (why) => {
    if (shared.child !== child) return;
    Object.assign(shared, { child: null, failedAt: Date.now() });
    api.logger.warn(`throughline: the recorder ended (${why}); turns go on, and it is restarted`);
  };
  child.on("error", (error) => ended(error.code));
  child.on("exit", (code, signal) => ended(signal ?? code));
  child.stdin.on("error", () => {}); // its exit is reported above
  child.stdin.on("drain", reportLosses);
  createInterface({ input: child.stderr }).on("line", (line) => api.logger.warn(`throughline: ${line}`));
  for (const handle of [child, child.stdin, child.stderr]) handle.unref?.();
  return child;
}

function write(message) {
  const pipe = shared.child?.stdin;
  if (!pipe?.writable || pipe.writableLength >= MAX_WAITING_BYTES) return false;
  const line = Buffer.from(`${JSON.stringify(message)}\n`);
  if (line.length > MAX_WAITING_BYTES) return false;
  pipe.write(line);
  return true;
}

function reportLosses() {
  for (const [key, loss] of shared.losses) if (write(loss)) shared.losses.delete(key);
}

function noteLoss({ at, caller }) {
  const key = caller.runId ?? caller.sessionKey;
  const loss = shared.losses.get(key) ?? { hook: "lost", at, caller, event: { count: 0 } };
  loss.event.count += 1;
  if (shared.losses.size < MAX_LOSSES) shared.losses.set(key, loss);
}

// Returns the function that forwards an event. With no agent to record there is no hook and no child.
export function record(api, command) {
  const agents = (api.pluginConfig?.record ?? []).map((agent) => agent.toLowerCase());
  if (!agents.length) return () => {};
  const ensureChild = () => {
    if (Date.now() - shared.failedAt >= RESTART_AFTER_MS) shared.child ??= start(api, command);
  };
  const forward = (hook, event, context = {}) => {
    const sessionKey = context.sessionKey ?? event.sessionKey;
    const agentId = context.agentId ?? sessionKey?.split(":")[1];
    if (agentId && !agents.includes(agentId) && !agents.includes("*")) return;
    const caller = { ...Object.fromEntries(CONTEXT_FIELDS.map((name) => [name, context[name]])), agentId, sessionKey };
    const message = { hook, at: Date.now(), openclaw: api.runtime?.version, caller, event };
    try {
      ensureChild();
      reportLosses();
      if (!write(message)) noteLoss(message);
    } catch {
      noteLoss(message);
    }
  };
  api.registerService({
    id: "throughline-recorder",
    start: ensureChild,
    stop() {
      shared.child?.stdin.end(); // it writes down what it holds, and exits
      shared.child = null;
    },
  });
  observe(api, forward);
  return forward;
}
