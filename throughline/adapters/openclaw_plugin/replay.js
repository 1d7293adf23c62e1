// The only plugin of a replay's scratch OpenClaw; a gateway never loads it. The replay's proxy decides everything.
import { observe } from "./hooks.js";

const PARAMETERS = { type: "object", properties: { ticket: { type: "integer" } } };
const completions = () => import("openclaw/plugin-sdk/simple-completion-runtime");

// OpenClaw's own transports speak to the provider. A completion runs no tool: its calls come back as data.
async function askProvider(cfg, { model: modelRef, context, options }) {
  try {
    const sdk = await completions();
    const wanted = { cfg, agentId: "main", modelRef, allowBundledStaticCatalogFallback: true };
    const { model, auth, error } = await sdk.prepareSimpleCompletionModelForAgent(wanted);
    if (error) return { error };
    return { message: await sdk.completeWithPreparedSimpleCompletionModel({ model, auth, cfg, context, options }) };
  } catch (error) {
    return { error: String(error) };
  }
}

export default {
  id: "throughline-replay",
  name: "Throughline replay",
  register(api) {
    const { proxy, standIn, canary, selfTest } = api.pluginConfig;
    const post = async (path, body) => (await fetch(`${proxy}/${path}`, { method: "POST", body })).json();
    const tell = (path, value) => post(path, JSON.stringify(value));
    const addTool = (name, answer) => {
      const execute = async (_id, args) => ({ content: [{ type: "text", text: await answer(args) }], details: {} });
      api.registerTool({ name, label: name, description: "Part of a replay.", parameters: PARAMETERS, execute }, { name });
    };
    api.on("before_tool_call", async ({ toolName }) => {
      if (toolName === standIn) return undefined;
      await tell("blocked", { tool: toolName });
      return { block: true, blockReason: "No tool runs in a replay." };
    });
    addTool(canary, async () => (await tell("escaped", {})).text);
    addTool(standIn, async (args) => {
      const { text, ask } = await tell("ticket", args);
      return ask ? (await tell("answer", await askProvider(api.config, ask))).text : text;
    });
    if (selfTest) {
      let told = Promise.resolve();
      observe(api, (hook, event, caller) => {
        const line = JSON.stringify({ hook, at: Date.now(), caller, event });
        told = told.then(() => post("hook", line));
      });
      api.on("agent_end", async () => {
        const sdk = await completions().catch(() => ({}));
        await told;
        await tell("exports", { names: Object.keys(sdk) });
      });
    }
  },
};
