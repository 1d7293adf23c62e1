"""What each interface costs, on a site that has been backfilled. Each function yields probes."""

import time
from contextlib import closing, contextmanager

import orjson

from benchmarks.sites import AGENT
from benchmarks.timing import Probe, p95
from throughline import open_memory
from throughline.config import load_settings
from throughline.operations.resident import Resident
from throughline.pipeline.cursors import STATE_FILE, CaptureState
from throughline.pipeline.reports import AgentReport

_UNTIL_SETTLED = 2  # seconds after a commit in which a database is still opened to be sure
_FOR_P95 = {"rounds": 40, "statistic": p95}


def runs(site, generator):
    def run(captured):
        if not (said := site.output("run")).endswith(f"done: {captured} captured, 0 failed\n".encode()):
            raise RuntimeError(f"a run was to capture {captured}, and said {said!r}")

    yield Probe("`run`, nothing new", lambda: run(0), 1.5)
    yield Probe("`run`, one new turn", lambda: run(1), 2, generator.add_turn)


def tick(site, generator):
    def check(report):
        if isinstance(report, AgentReport) and report.failed:
            raise RuntimeError([*report.problems, *report.failures])

    with site.in_this_process():
        settings = load_settings(state_dir=str(site.state))
    with closing(Resident(settings, {}, check)) as resident:
        time.sleep(_UNTIL_SETTLED)
        resident.tick()
        yield Probe("resident tick, nothing new", resident.tick, 0.2)


def recall_command(site, generator):
    prose = generator.prose
    for name, query in (
        ("a rare word", lambda: prose.random.choice(prose.nouns[1000:])),
        ("a question", prose.question),
    ):
        yield Probe(
            f"`recall`, {name}", lambda query=query: site.command("recall", query(), "-w", site.workspace), 1.75
        )


def python_api(site, generator):
    with api_recall(site) as recall:
        yield Probe("Python API, recall, p95", lambda: recall(generator.prose.question()), **_FOR_P95)


def mcp(site, generator):
    with mcp_recall(site) as recall:
        yield Probe("MCP, recall, p95", lambda: recall(generator.prose.question()), **_FOR_P95)


def plugin(site, generator, rarer=False):
    """Timed at the pipe to the plugin's Python child. The `rarer` cases have no target."""
    agent, session = generator.sessions[0]
    unwritten, asked = [], {}
    with _bridge(site, {"agentId": agent, "sessionKey": generator.first_key, "sessionId": session}) as call:

        def answer():
            generator.append(agent, session, unwritten)
            unwritten.clear()

        def ask():
            answer()
            call("turn_end")
            prompt, *rest = generator.new_turn()
            generator.append(agent, session, [prompt])
            unwritten.extend(rest)
            asked["message"] = prompt["message"]["content"]

        def ask_and_answer():
            ask()
            call("prompt", **asked)
            answer()

        def both_prompts():
            call("slot_prompt")
            call("prompt", **asked)

        def unsettle():
            ask()
            with closing(CaptureState(str(site.workspace / STATE_FILE))) as state:
                state.settled = None
                state.save()

        ask_and_answer()  # the gateway starts the child long before a turn
        yield Probe("plugin, time added to a turn, p95", lambda: call("prompt", **asked), 0.5, ask, **_FOR_P95)
        yield Probe(
            "plugin, end of turn until recallable, p95", lambda: call("turn_end"), 2, ask_and_answer, **_FOR_P95
        )
        if rarer:
            yield Probe("plugin, with the memory slot, p95", both_prompts, None, ask, **_FOR_P95)
            yield Probe(
                "plugin, the hour's one full listing", lambda: call("prompt", **asked), None, unsettle, rounds=5
            )


@contextmanager
def api_recall(site, **reader):
    with site.in_this_process():
        memory = open_memory(site.workspace, **reader)
    with memory:
        yield memory.recall


@contextmanager
def piped_recall(site):
    with site.server("recall", "-", "--json", "-w", site.workspace) as send:
        send(b"Warm up.")
        yield lambda query: orjson.loads(send(query.encode()))


@contextmanager
def plugin_recall(site):
    with _bridge(site, {"agentId": AGENT, "sessionKey": f"agent:{AGENT}:heartbeat"}) as call:
        call("prompt", message="Warm up.")
        yield lambda query: call("tool", tool="memory_recall", arguments={"query": query, "limit": 10})


@contextmanager
def mcp_recall(site):
    with site.server("mcp", "-w", site.workspace, "--reader", "owner") as send:

        def call(method, **parameters):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
            if (result := orjson.loads(send(orjson.dumps(request)))["result"]).get("isError"):
                raise RuntimeError(result)

        def recall(query):
            call("tools/call", name="memory_recall", arguments={"query": query, "limit": 10})

        call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
        send(orjson.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), answered=False)
        recall("Warm up.")
        yield recall


@contextmanager
def _bridge(site, caller):
    with site.server("bridge") as send:

        def call(hook, **fields):
            answer = orjson.loads(send(orjson.dumps({"id": 0, "hook": hook, "caller": caller, **fields})))
            if "error" in answer:
                raise RuntimeError(answer["error"])
            return answer["result" if hook.startswith("slot_") else "text"]

        yield call
