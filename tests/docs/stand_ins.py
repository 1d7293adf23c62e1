"""Check a command that cannot be run against the files that it is about."""

import re
import subprocess
import sys

import yaml

from tests.conftest import ROOT
from tests.docs.command_reference import root, subcommands


def check(words, checkout):
    program, *arguments = words
    if program == "sudo":
        return check(arguments[2:] if arguments[0] == "-iu" else arguments, checkout)
    return _CHECKS[program](arguments, checkout)


def resolve(arguments):
    """Return the context of the Throughline command that the words begin with, and the remaining words."""
    context = root()
    while arguments and not arguments[0].startswith("-") and (members := list(subcommands(context))):
        context = {member.info_name: member for member in members}[arguments[0]]
        arguments = arguments[1:]
    return context, arguments


def _throughline(arguments, checkout):
    context, rest = resolve(arguments)
    context.command.make_context(context.info_name, rest)


def _cp(arguments, checkout):
    assert all((checkout / source).is_file() for source in arguments[:-1])


def _crontab(arguments, checkout):
    assert arguments == ["-e"]


def _systemctl(arguments, checkout):
    folder = checkout / "deploy/systemd" / ("user" if "--user" in arguments else "system")
    verb, *units = (word for word in arguments if not word.startswith("-"))
    assert verb == "enable" and {re.sub(r"@\w+", "@", unit) for unit in units} == {
        t.name for t in folder.glob("*.timer")
    }


def _launchctl(arguments, checkout):
    verb, domain, job = arguments
    assert verb == "bootstrap" and re.fullmatch(r"gui/\d+", domain)
    assert f"{checkout.parent}/.local/bin/throughline" in (checkout / job).read_text()


def _docker(arguments, checkout):
    services = yaml.safe_load((checkout / "deploy/compose.yaml").read_text())["services"]
    match arguments:
        case ["compose", "exec", service, *command]:
            assert service in services
            check(command, checkout)
        case _:
            assert arguments == ["compose", "up", "--build", "--detach"]


def _kubectl(arguments, checkout):
    gateway = (checkout / "deploy/kubernetes/gateway.yaml").read_text()
    match arguments:
        case ["create", "secret", "generic", name, _]:
            assert re.search(rf"(secretName|secretRef:\s+{{?\s*name): {name}(?![\w-])", gateway)
        case ["exec", pod, "-c", container, "--", *command]:
            (pods,) = (manifest for manifest in yaml.safe_load_all(gateway) if manifest["kind"] == "StatefulSet")
            assert pod == f"{pods['metadata']['name']}-0"
            assert container in [entry["name"] for entry in pods["spec"]["template"]["spec"]["containers"]]
            check(command, checkout)
        case _:
            assert arguments[:2] == ["apply", "-f"] and list((checkout / arguments[2]).glob("*.yaml"))


def _make(arguments, checkout):
    subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    for options in (word.removeprefix("BENCH=") for word in arguments if word.startswith("BENCH=")):
        _python(["-m", "benchmarks", *options.split()], checkout)


def _python(arguments, checkout):
    """The options' values are parsed before `--help` ends the run."""
    assert arguments[0] == "-m" and arguments[1].startswith("benchmarks")
    usage = subprocess.check_output([sys.executable, *arguments, "--help"], cwd=ROOT, text=True)
    assert all(word in usage for word in arguments if word.startswith("--"))


def _pipx(arguments, checkout):
    assert arguments[0] == "install"


_CHECKS = {
    "throughline": _throughline,
    "cp": _cp,
    "crontab": _crontab,
    "systemctl": _systemctl,
    "launchctl": _launchctl,
    "docker": _docker,
    "kubectl": _kubectl,
    "make": _make,
    "python": _python,
    "pipx": _pipx,
}
