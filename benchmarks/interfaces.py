"""What the plugin costs a turn, measured at the pipe to its Python child."""

import subprocess
import time
from statistics import median, quantiles

import orjson

from benchmarks.timing import START, THROUGHLINE, Row, seconds

TURNS = 60


def measure(generator, era):
    agent, session = generator.sessions[0]
    caller = {"agentId": agent, "sessionKey": f"agent:{agent}:telegram:direct:800000", "sessionId": session}
    prompts, endings, starts = [], [], []
    with subprocess.Popen([THROUGHLINE, "bridge"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bridge:

        def timed(hook, **fields):
            began = time.perf_counter()
            bridge.stdin.write(orjson.dumps({"id": 0, "hook": hook, "caller": caller, **fields}) + b"\n")
            bridge.stdin.flush()
            assert "error" not in orjson.loads(bridge.stdout.readline())
            return time.perf_counter() - began

        timed("prompt", message="Warm up.")  # the gateway starts the child long before a turn
        for _ in range(TURNS):
            prompt, *rest = generator.new_turn()
            generator.append(agent, session, [prompt])
            prompts.append(timed("prompt", message=prompt["message"]["content"]))
            generator.append(agent, session, rest)
            endings.append(timed("turn_end"))
            starts.append(seconds(START))
    start = median(starts)
    for name, took, target in (("time added to a turn", prompts, 0.5), ("end of turn until recallable", endings, 2)):
        p95 = quantiles(took, n=20)[-1]
        detail = f"{p95 * 1000:.0f} ms against {start * 1000:.0f} ms"
        yield Row(f"{era}: plugin, {name}, p95", p95 / start, target, "× start", detail)
