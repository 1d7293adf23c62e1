// The hooks that a recording is made from, each with the fields that another hook repeats.
const HOOKS = {
  session_start: [],
  before_model_resolve: [],
  before_prompt_build: ["messages"],
  before_agent_run: ["messages", "systemPrompt"],
  llm_input: [],
  model_call_started: [],
  model_call_ended: [],
  before_message_write: [],
  llm_output: [],
  before_tool_call: [],
  after_tool_call: [],
  tool_result_persist: [],
  before_compaction: [],
  after_compaction: [],
  agent_end: [],
  session_end: [],
};
const LAST = -1e6; // so that a message is seen as other plugins have left it

// `forward` must not throw: OpenClaw blocks a run or a tool call whose hook does.
export function observe(api, forward) {
  for (const [hook, repeated] of Object.entries(HOOKS)) {
    const left = Object.fromEntries(repeated.map((name) => [name, undefined]));
    api.on(hook, (event, context) => void forward(hook, { ...event, ...left }, context), { priority: LAST });
  }
}
