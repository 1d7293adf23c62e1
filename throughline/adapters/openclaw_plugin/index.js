// Passes OpenClaw's hooks and tool calls to `throughline bridge`, which decides everything.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { record } from "./recorder.js";

const TOOLS = JSON.parse(readFileSync(new URL("./tools.json", import.meta.url), "utf8"));
const PROMPT_WAIT_MS = 4000;
const WORK_WAIT_MS = 25000;
const CONTEXT_FIELDS = [
  "agentId", "sessionKey", "sessionId", "trigger", "jobId", "inputProvenance", "channel", "messageProvider",
  "messageChannel", "senderId", "requesterSenderId", "senderIsOwner", "chatId", "nativeChannelId",
];

// OpenClaw evaluates this module more than once, and all the copies must share one child.
const shared = (globalThis[Symbol.for("throughline.bridge")] ??= { child: null, nextId: 0 });

const commandOf = (api) => api.pluginConfig?.command ?? ["throughline", "bridge"];

function start(api) {
  const [program, ...args] = commandOf(api);
  const child = Object.assign(spawn(program, args), { waiting: new Map() });
  child.end = (why) => {
    if (shared.child !== child) return;
    shared.child = null;
    child.kill("SIGKILL");
    if (why) api.logger.warn(`throughline: ${why}; going on without memory, and restarting it on the next turn`);
    for (const settle of child.waiting.values()) settle(null);
  };
  child.on("error", (error) => child.end(`cannot start ${program} (${error.code}); run \`throughline doctor\``));
  child.on("exit", (code, signal) => child.end(`the memory process ended (${signal ?? code})`));
  child.stdin.on("error", () => {}); // its exit is reported above
  createInterface({ input: child.stderr }).on("line", (line) => api.logger.warn(`throughline: ${line}`));
  createInterface({ input: child.stdout }).on("line", (line) => {
    try {
      const answer = JSON.parse(line);
      child.waiting.get(answer.id)?.(answer);
    } catch {
      child.end("the memory process wrote something that is not JSON");
    }
  });
  // A one-shot `openclaw agent --local` must be able to exit.
  for (const handle of [child, child.stdin, child.stdout, child.stderr]) handle.unref?.();
  return child;
}

function ask(api, hook, context, fields, waitMs) {
  const child = (shared.child ??= start(api));
  const id = shared.nextId++;
  const caller = Object.fromEntries(CONTEXT_FIELDS.map((name) => [name, context[name]]));
  return new Promise((resolve) => {
    const timer = setTimeout(() => child.end(`the memory process gave no answer in ${waitMs} ms`), waitMs);
    child.waiting.set(id, (answer) => {
      clearTimeout(timer);
      child.waiting.delete(id);
      resolve(answer);
    });
    child.stdin.write(`${JSON.stringify({ id, hook, caller, ...fields })}\n`);
  });
}

export default {
  id: "throughline",
  name: "Throughline",
  register(api) {
    const forward = record(api, commandOf(api));
    const askAndRecord = async (hook, context, fields) => {
      const answer = await ask(api, hook, context, fields, PROMPT_WAIT_MS);
      if (hook.endsWith("prompt") && answer?.result) forward("injected", answer.result, context);
      return answer;
    };
    // The memory slot's plugin asks through this one, so that both are served by one child.
    shared.ask = askAndRecord;
    shared.toolFor = (tool, context) => ({
      ...tool,
      label: tool.name,
      catalogMode: "direct-only",
      async execute(_id, args) {
        const answer = await ask(api, "tool", context, { tool: tool.name, arguments: args }, WORK_WAIT_MS);
        if (!answer || answer.error) throw new Error(answer?.error ?? "Memory is not available at the moment.");
        return { content: [{ type: "text", text: answer.text }], details: {} };
      },
    });
    api.registerService({
      id: "throughline",
      start: () => void (shared.child ??= start(api)),
      stop: () => shared.child?.end(),
    });
    api.on("before_prompt_build", async (event, context) => {
      const answer = await askAndRecord("prompt", context, { message: event.currentUserMessage ?? event.prompt });
      return answer?.result;
    });
    api.on("agent_end", async (_event, context) => {
      await ask(api, "turn_end", context, {}, WORK_WAIT_MS);
    });
    for (const tool of TOOLS) api.registerTool((context) => shared.toolFor(tool, context), { name: tool.name });
  },
};
