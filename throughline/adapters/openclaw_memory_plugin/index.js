// Takes OpenClaw's memory slot, and passes everything on through the Throughline plugin's child process.
import { readFileSync } from "node:fs";

const read = (name) => JSON.parse(readFileSync(new URL(name, import.meta.url), "utf8"));
const TOOLS = read("./tools.json");
const FLUSH = read("./flush.json");
const WRITING_TOOLS = ["write", "edit", "apply_patch"];

// Either plugin may be loaded first.
const shared = () => globalThis[Symbol.for("throughline.bridge")];
const ask = async (...request) => shared()?.ask?.(...request);

// OpenClaw asks for this without waiting, so it cannot come from the child. The limits are memory-core's.
function flushPlan({ cfg, contextWindowTokens = Infinity }) {
  const configured = cfg?.agents?.defaults?.compaction?.memoryFlush;
  const reserveTokensFloor = Math.min(FLUSH.defaults.reserveTokensFloor, Math.floor(contextWindowTokens / 4));
  return configured?.enabled === false ? null : { ...FLUSH.defaults, reserveTokensFloor, ...configured, ...FLUSH.plan };
}

export default {
  id: "throughline-memory",
  name: "Throughline memory",
  kind: "memory",
  register(api) {
    api.registerMemoryCapability({ flushPlanResolver: flushPlan });
    api.registerGatewayMethod(
      "throughline-memory.status",
      async ({ respond }) => respond(true, (await ask("slot_status", {}, {}))?.result ?? {}),
      { scope: "operator.read" },
    );
    api.on("before_prompt_build", async (event, context) => {
      const history = event.messages?.slice(-2).map((message) => message.timestamp);
      return (await ask("slot_prompt", context, { history }))?.result;
    });
    api.on("before_tool_call", async (event, context) => {
      if (!WRITING_TOOLS.includes(event.toolName)) return undefined;
      return (await ask("slot_write", context, { arguments: event.params, paths: event.derivedPaths }))?.result;
    });
    for (const tool of TOOLS) api.registerTool((context) => shared()?.toolFor?.(tool, context), { name: tool.name });
  },
};
