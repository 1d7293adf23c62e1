"""Load the plugin's recorder in Node with no gateway, and call its hooks."""

import json
import shutil
import subprocess
import sys
from importlib.resources import files

NODE = shutil.which("node")
_DRIVER = """
import { createInterface } from "node:readline";
const [module, config] = process.argv.slice(1);
const pluginConfig = JSON.parse(config), handlers = {}, services = [];
const api = { pluginConfig, logger: console, on: (hook, handler) => (handlers[hook] = handler) };
api.registerService = (service) => (services.push(service), service.start());
const forward = (await import(module)).record(api, pluginConfig.command);
for await (const line of createInterface({ input: process.stdin })) {
  const turn = JSON.parse(line), began = performance.now();
  for (const { hook, event, caller } of turn) (handlers[hook] ?? forward.bind(null, hook))(event, caller);
  const recorder = globalThis[Symbol.for("throughline.recorder")].child?.pid;
  console.log(JSON.stringify({ seconds: (performance.now() - began) / 1000, hooks: Object.keys(handlers), recorder }));
}
for (const service of services) service.stop();
"""


class PluginHost(subprocess.Popen):
    def __init__(self, agents, command=(sys.executable, "-m", "throughline", "bridge")):
        module = (files("throughline.adapters") / "openclaw_plugin/recorder.js").as_uri()
        arguments = [
            NODE,
            "--input-type=module",
            "-e",
            _DRIVER,
            module,
            json.dumps({"record": agents, "command": command}),
        ]
        super().__init__(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def call(self, lines):
        """Return the `seconds` that the hooks took, the `hooks` that are registered, and the `recorder`'s pid."""
        print(f"[{','.join(lines.splitlines())}]", file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())
