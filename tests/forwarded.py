"""Hooks as the plugin forwards them, in the order and the shape in which OpenClaw gives them."""

import itertools
import json
import subprocess
import sys
import time
import uuid

_MADE = itertools.count()  # so that two made in one millisecond have an order
SYSTEM = "You are the bakery's assistant.\n## Tooling\n- write: Write files\n"
TOOLS = [{"name": "write", "label": "Write", "description": "Write files", "parameters": {"type": "object"}}]


def memory_block(*lines):
    quoted = "\n".join(f"- 2027-01-03 09:00 [cron] {json.dumps(line)}" for line in lines)
    return f"<throughline-memory>\n{quoted}\n</throughline-memory>"


def text_message(role, text, **more):
    return {"role": role, "content": [{"type": "text", "text": text}], **more}


class Conversation:
    """Each method adds to `lines`. A turn is `begin`, any of `call` and `speak`, and `end`."""

    def __init__(self, key="agent:main:main", *, sender=None, session=None, at=None, trigger="user"):
        self.key, self.session = key, session or str(uuid.uuid4())
        self.at = at or int(time.time() * 1000) - 60_000 + next(_MADE)
        self.system, self.tools = SYSTEM, TOOLS
        self.history, self.lines = [], []
        self.caller = {"trigger": trigger, **({"channel": "telegram", "senderId": str(sender)} if sender else {})}

    def hook(self, hook, *, of_run=True, **event):
        self.at += 10
        caller = {"agentId": self.key.split(":")[1], "sessionKey": self.key}
        caller |= {"runId": self.run, "sessionId": self.session, **self.caller} if of_run else {}
        self.lines.append(json.dumps({"hook": hook, "at": self.at, "caller": caller, "event": event}))
        return self

    def begin(self, prompt, injected="", run=None):
        self.run = run or str(uuid.uuid4())
        self.hook("before_model_resolve", prompt=prompt)
        if injected:
            self.hook("injected", prependContext=injected)
        self.hook("before_prompt_build", prompt=prompt).hook("before_agent_run", prompt=prompt)
        self.attempt(f"{injected}\n\n{prompt}" if injected else prompt)
        self.history.append(text_message("user", prompt))
        return self

    def attempt(self, prompt):
        model = {"provider": "acme", "model": "large", "systemPrompt": self.system, "tools": self.tools}
        return self.hook("llm_input", **model, prompt=prompt, historyMessages=self.history, imagesCount=0)

    def speak(self, *content, stop="stop", **more):
        call = {"callId": f"{self.run}:model:{self.at}", "provider": "acme", "model": "large"}
        self.hook("model_call_started", **call, api="openai-completions", contextTokenBudget=200_000)
        self.hook("model_call_ended", **call, durationMs=7, outcome="error" if stop == "error" else "completed")
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
        message = {"role": "assistant", "content": blocks, "provider": "acme", "stopReason": stop, **more}
        self.history.append(message | {"usage": {"input": 100, "output": 10}, "timestamp": self.at})
        return self.hook("before_message_write", of_run=False, message=self.history[-1])

    def call(self, tool, arguments, result, *, error=False):
        call = f"call{self.at}"
        self.speak({"type": "toolCall", "id": call, "name": tool, "arguments": arguments}, stop="toolUse")
        content = [{"type": "text", "text": result}] if isinstance(result, str) else result
        given = {"toolName": tool, "params": arguments, "toolCallId": call}
        self.hook("before_tool_call", **given)
        self.hook("after_tool_call", **given, result={"content": content}, durationMs=3, error=error and result)
        message = {"role": "toolResult", "toolCallId": call, "toolName": tool, "content": content, "isError": error}
        self.history.append(message)
        self.hook("tool_result_persist", of_run=False, toolCallId=call, message=message)
        return self.hook("before_message_write", of_run=False, message=message)

    def end(self, reply=None, **output):
        if reply is not None:
            self.speak(reply)
        self.hook("agent_end", messages=self.history, success=True)
        return self.hook("llm_output", provider="acme", model="large", assistantTexts=[reply], **output)

    def turn(self, prompt, reply, injected=""):
        return self.begin(prompt, injected).end(reply)

    def compact(self, summary, *, tells_its_end=True):
        self.hook("before_compaction", of_run=False, messageCount=len(self.history))
        self.hook("model_call_started", callId="summary").hook("model_call_ended", callId="summary")
        self.history = [{"role": "compactionSummary", "summary": summary}]
        return self.hook("after_compaction", of_run=False, messageCount=1) if tells_its_end else self

    def taken(self):
        lines, self.lines = self.lines, []
        return "".join(f"{line}\n" for line in lines)


def record(*parts):
    """Pass conversations, or raw text, through the real recorder. Return what it logged."""
    text = "".join(part if isinstance(part, str) else part.taken() for part in parts)
    done = subprocess.run([sys.executable, "-m", "throughline", "recorder"], input=text, text=True, capture_output=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return done.stderr
