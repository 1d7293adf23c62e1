"""The schedules and container files. `python -m tests.test_deploy` renders the shipped schedules again."""

import json
import os
import plistlib
import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from tests.conftest import ROOT, snapshot
from tests.rig import wait_until
from tests.states import State
from throughline.config import load_settings
from throughline.errors import ThroughlineError
from throughline.operations import schedule
from throughline.operations.schedule import cron, launchd, systemd
from throughline.operations.schedule.jobs import Launch

SCRIPT = Path(sys.executable).with_name("throughline")
SYSTEM_PROGRAM = "/usr/local/bin/throughline"
FACT = "The walk-in fridge is at 9 degrees."
AWKWARD = """a b%h 100% 'c' "d" $HOME \\\\e\\%f #;&<é>"""
THEIRS = b"MAILTO=me\r\n\n# caf\xe9  \n0 1 * * * throughline export >\\%x # throughline\n\x0c\t\n"
CRON_HEAD = "# Add these to the crontab of OpenClaw's user. They print only failures, which cron mails.\n"

# Stand-ins keep their state in $HOME, and fail when it holds a file named after the call.
STAND_IN = """#!/bin/sh
PATH=/usr/bin:/bin
name=${0##*/}
echo "$name $*" >> "$HOME/calls"
for word; do
    if [ -f "$HOME/fail-$name-${word##*/}" ]; then echo "not\nallowed" >&2; exit 1; fi
done
case "$name $1" in
    "crontab -l") cat "$HOME/crontab" 2> /dev/null || { echo "no crontab for you" >&2; exit 1; } ;;
    "crontab -") cat > "$HOME/crontab" ;;
esac
"""


def shipped():
    folders = {
        "cron": {"crontab": CRON_HEAD + cron.render(Launch(["~/.local/bin/throughline"], {}))},
        "deploy/systemd/user": systemd.render(Launch(["~/.local/bin/throughline"], {})),
        "deploy/systemd/system": systemd.render(Launch([SYSTEM_PROGRAM], {}), system=True),
        "deploy/launchd": launchd.render(
            Launch(["/Users/YOU/.local/bin/throughline"], {}), "/Users/YOU/Library/Logs/throughline.log"
        ),
    }
    return {ROOT / folder / name: text for folder, texts in folders.items() for name, text in texts.items()}


def link(path, target=SCRIPT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def bare(home, **variables):
    return {"HOME": str(home), "LOGNAME": "you", "PATH": "/usr/bin:/bin", "SHELL": "/bin/sh", **variables}


def run_silently(home, command, variables):
    done = subprocess.run(command, env=bare(home, **variables), cwd=home, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", ""), command


def cron_jobs(text, halves_backslashes=True):
    """Read a crontab as Debian's cron does, or as cronie does."""
    lines = [line.split(maxsplit=5)[5] for line in text.splitlines() if not line.startswith("#")]
    escaped = ("%", "\\") if halves_backslashes else ("%",)
    assert not any("%" in re.sub(r"\\.", "", line) for line in lines)
    commands = [re.sub(r"\\(.)", lambda pair: pair[1] if pair[1] in escaped else pair[0], line) for line in lines]
    return [(["/bin/sh", "-c", command], {}) for command in commands]


def systemd_jobs(folder, home):
    def words(text, key):
        values = [word for line in re.findall(f"(?m)^{key}=(.*)", text) for word in shlex.split(line)]
        return [re.sub("%(.)", lambda use: {"%": "%", "h": str(home)}[use[1]], value) for value in values]

    texts = [path.read_text() for path in sorted(folder.glob("*.service"), reverse=True)]
    return [
        (
            [re.sub(r"\$(.)", lambda use: {"$": "$"}[use[1]], word) for word in words(text, "ExecStart")],
            dict(word.split("=", 1) for word in words(text, "Environment")),
        )
        for text in texts
    ]


def launchd_jobs(folder):
    jobs = [plistlib.loads(path.read_bytes()) for path in sorted(folder.glob("*.plist"), reverse=True)]
    return [(job["ProgramArguments"], job["EnvironmentVariables"]) for job in jobs]


def repeat_a_finding(state):
    session = state.session("cron:nightly")
    for _ in range(2):
        session.cron_turn("nightly", FACT)


def assert_captured_and_merged(cli, memory):
    assert [(found["text"], found["count"]) for found in cli.export("-w", memory / "main")] == [(FACT, 2)]


def systemd_analyze(home, *arguments):
    if not (program := shutil.which("systemd-analyze", path=os.defpath)):
        pytest.skip("systemd-analyze is not installed")
    variables = bare(home, XDG_RUNTIME_DIR=str(home))
    done = subprocess.run([program, *arguments], env=variables, capture_output=True, text=True)
    # A misspelt key is only a warning.
    assert done.returncode == 0 and "throughline" not in done.stderr, done.stdout + done.stderr


def read_only_but(writable, folder):
    """Return a command prefix that mounts a folder read-only, as the system units and the sidecar have it."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made")
    script = 'mount --bind "$1" "$1" && mount --rbind "$0" "$0" && mount -o remount,bind,ro "$0" && shift && exec "$@"'
    return ["unshare", "-rm", "sh", "-c", script, str(folder), str(writable)]


class Machine:
    """Has only stand-ins on PATH, so that no test can reach a real scheduler."""

    def __init__(self, home, monkeypatch):
        self.home, self.monkeypatch = home, monkeypatch
        self.crontab = home / "crontab"
        self.units = home / ".config/systemd/user"
        self.agents = home / "Library/LaunchAgents"
        (home / "bin").mkdir()
        monkeypatch.setenv("PATH", str(home / "bin"))
        monkeypatch.setattr(sys, "platform", "linux")

    def has(self, *schedulers):
        for scheduler in schedulers:
            program = self.home / "bin" / {"cron": "crontab", "systemd": "systemctl", "launchd": "launchctl"}[scheduler]
            program.write_text(STAND_IN)
            program.chmod(0o755)
        if "launchd" in schedulers:
            self.monkeypatch.setattr(sys, "platform", "darwin")

    def fails(self, program, word):
        (self.home / f"fail-{program}-{word}").touch()

    def install(self, state_dir=None):
        schedule.install(load_settings(), str(state_dir or self.home / ".openclaw"))

    def calls(self):
        return (self.home / "calls").read_text().splitlines()

    def jobs(self):
        table = self.crontab.read_text() if self.crontab.exists() else ""
        return cron_jobs(table) + systemd_jobs(self.units, self.home) + launchd_jobs(self.agents)


@pytest.fixture
def machine(cli, monkeypatch):
    return Machine(cli.home, monkeypatch)


def test_the_shipped_schedules_are_what_the_code_renders():
    folders = ("cron", "deploy/systemd", "deploy/launchd")
    found = {path: path.read_text() for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()}
    assert found == shipped(), "run `python -m tests.test_deploy`"


@pytest.mark.parametrize("kind", ["cron", "user", "system", "launchd"])
def test_the_shipped_commands_capture_and_consolidate_in_silence(cli, state, kind):
    repeat_a_finding(state)
    program = link(cli.home / ".local/bin/throughline")
    jobs = {
        "cron": cron_jobs((ROOT / "cron/crontab").read_text()),
        "user": systemd_jobs(ROOT / "deploy/systemd/user", cli.home),
        "system": systemd_jobs(ROOT / "deploy/systemd/system", cli.home),
        "launchd": launchd_jobs(ROOT / "deploy/launchd"),
    }[kind]
    for (first, *rest), variables in jobs:
        first = first.replace("/Users/YOU", str(cli.home)).replace(SYSTEM_PROGRAM, str(program))
        run_silently(cli.home, [first, *rest], variables)
    usual = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
    assert_captured_and_merged(cli, cli.home / usual / "throughline")


def test_a_failure_reaches_the_mail_of_cron(cli):
    link(cli.home / ".local/bin/throughline")
    command, _ = cron_jobs((ROOT / "cron/crontab").read_text())[0]
    done = subprocess.run(command, env=bare(cli.home), capture_output=True, text=True)
    assert done.returncode == 2 and "no OpenClaw state directory" in done.stderr


def test_the_system_units_need_to_write_only_where_they_may(cli, rows):
    folder = ROOT / "deploy/systemd/system"
    (allowed,) = re.findall("ReadWritePaths=/home/%i/(.*)", (folder / "throughline-run@.service").read_text())
    memory = cli.home / allowed
    memory.mkdir(parents=True)
    prefix = read_only_but(memory, cli.home)
    with closing(sqlite3.connect(rows.session().path)) as gateway:
        gateway.execute("SELECT * FROM session_nodes").fetchall()  # what follows stays in the WAL
        repeat_a_finding(rows)
        for command, _ in systemd_jobs(folder, cli.home):
            run_silently(cli.home, [*prefix, SCRIPT, *command[1:]], {"THROUGHLINE_HOME": str(memory)})
    assert_captured_and_merged(cli, memory)


def test_systemd_accepts_the_user_units(cli):
    link(cli.home / ".local/bin/throughline")
    systemd_analyze(cli.home, "--user", "verify", *(ROOT / "deploy/systemd/user").iterdir())


def test_systemd_accepts_the_system_units_and_rates_them_safe(cli):
    for path in (ROOT / "deploy/systemd/system").iterdir():
        (cli.home / path.name.replace("@", "@you")).write_text(path.read_text().replace(SYSTEM_PROGRAM, str(SCRIPT)))
    systemd_analyze(cli.home, "verify", *cli.home.glob("throughline-*"))
    systemd_analyze(cli.home, "security", "--offline=yes", "--threshold=20", *cli.home.glob("*.service"))


@pytest.mark.parametrize("scheduler", ["cron", "systemd", "launchd"])
def test_an_installed_schedule_runs_with_awkward_paths(cli, machine, monkeypatch, scheduler):
    place = cli.home / AWKWARD
    state = State(place / "state", "sqlite")
    repeat_a_finding(state)
    (place / "config").mkdir()
    monkeypatch.setenv("THROUGHLINE_CONFIG_DIR", str(place / "config"))
    monkeypatch.setenv("THROUGHLINE_HOME", str(place / "memory"))
    program = link(place / "throughline")
    monkeypatch.setattr(schedule.jobs, "_program", lambda: [str(program)])
    machine.has(scheduler)
    assert schedule.describe().startswith(f"{scheduler}: ")
    machine.install(state.path)
    machine.install(state.path)
    assert len(machine.jobs()) == 2
    for job in machine.jobs():
        run_silently(cli.home, *job)
    assert_captured_and_merged(cli, place / "memory")
    schedule.remove()
    schedule.remove()
    assert not machine.jobs() and not list(machine.units.glob("*"))


@pytest.mark.parametrize("halves_backslashes", [True, False])
def test_every_cron_reads_the_same_path(halves_backslashes):
    table = cron.render(Launch(["/bin/sh", "-c", 'printf %s "$PLACE"'], {"PLACE": AWKWARD}))
    command, _ = cron_jobs(table, halves_backslashes)[0]
    assert subprocess.check_output(command, text=True) == AWKWARD


@pytest.mark.parametrize("name", [AWKWARD, "a b 100%"])
def test_systemd_accepts_awkward_paths(cli, name):
    program = link(cli.home / name / "throughline")
    for unit, text in systemd.render(Launch([str(program)], {"PLACE": name})).items():
        (cli.home / unit).write_text(text)
    systemd_analyze(cli.home, "--user", "verify", *cli.home.glob("throughline-*"))


def test_the_schedule_names_this_installation_and_a_config_elsewhere(cli, files, machine, monkeypatch):
    repeat_a_finding(files)
    monkeypatch.chdir(cli.home)
    (cli.home / "elsewhere.json").write_text("{agents: {list: [{id: 'main'}, {id: 'second'}]}}")
    monkeypatch.setenv("OPENCLAW_CONFIG_PATH", "elsewhere.json")
    machine.has("systemd")
    machine.install()
    for command, variables in machine.jobs():
        assert command[0] == str(SCRIPT) and variables["OPENCLAW_CONFIG_PATH"] == str(cli.home / "elsewhere.json")
        run_silently(cli.home, command, variables)
    assert_captured_and_merged(cli, cli.workspaces)


def test_other_crontab_lines_stay_byte_for_byte(machine):
    machine.has("cron")
    machine.crontab.write_bytes(THEIRS)
    machine.install("/first")
    machine.crontab.write_bytes(machine.crontab.read_bytes() + b"@reboot no-newline")
    machine.install("/second")
    table = machine.crontab.read_bytes()
    assert table.startswith(THEIRS + b"@reboot no-newline\n") and (table.count(b"/second"), b"/first" in table) == (
        2,
        False,
    )
    schedule.remove()
    assert machine.crontab.read_bytes() == THEIRS + b"@reboot no-newline\n"


def test_systemd_is_chosen_only_while_it_answers_and_one_schedule_remains(machine):
    machine.has("cron")
    machine.install()
    machine.has("systemd")
    assert "enable-linger" in schedule.describe()
    machine.install()
    assert "systemctl --user enable --now throughline-run.timer throughline-consolidate.timer" in machine.calls()
    assert len(machine.jobs()) == 2 and not machine.crontab.read_text()
    machine.fails("systemctl", "show-environment")
    machine.install()
    assert len(machine.jobs()) == 2 and not list(machine.units.iterdir())


def test_systemd_serves_a_user_who_is_denied_cron(machine):
    machine.has("cron", "systemd")
    machine.fails("crontab", "-l")
    machine.install()
    schedule.remove()
    assert "systemctl --user disable --now throughline-run.timer throughline-consolidate.timer" in machine.calls()


@pytest.mark.parametrize(
    ("scheduler", "program", "word"),
    [
        ("cron", "crontab", "-l"),
        ("cron", "crontab", "-"),
        ("systemd", "systemctl", "enable"),
        ("launchd", "launchctl", "bootstrap"),
    ],
)
def test_a_refusal_is_one_line_and_costs_no_crontab(machine, scheduler, program, word):
    machine.has(scheduler)
    machine.crontab.write_bytes(THEIRS)
    machine.fails(program, word)
    with pytest.raises(ThroughlineError, match=rf"`{program} .*` failed \(not allowed\): \w+"):
        machine.install()
    assert machine.crontab.read_bytes() == THEIRS


def test_a_machine_with_no_scheduler_is_told_of_the_sidecar(machine):
    assert "throughline watch" in schedule.describe()
    with pytest.raises(ThroughlineError, match="throughline watch"):
        machine.install()
    schedule.remove()


@pytest.mark.parametrize("path", ["/two\nlines", "/not\udcffutf8"])
def test_a_path_that_no_format_can_hold_is_refused(machine, path):
    machine.has("cron")
    with pytest.raises(ThroughlineError, match="rename it"):
        machine.install(path)
    assert not machine.crontab.exists()


def instructions(dockerfile, keyword):
    return re.findall(f"(?m)^{keyword} (.*)", (ROOT / "deploy" / dockerfile).read_text().replace("\\\n", ""))


def image_variables(dockerfile):
    return dict(line.split("=") for line in instructions(dockerfile, "ENV"))


def test_the_sidecar_turns_healthy_on_a_read_only_state_and_stops_cleanly(cli):
    variables = {name: f"{cli.home}{path}" for name, path in image_variables("Dockerfile").items()}
    for path in variables.values():
        os.makedirs(path)
    state = State(variables["OPENCLAW_STATE_DIR"], "sqlite")
    repeat_a_finding(state)
    before, memory = snapshot(state.path), Path(variables["THROUGHLINE_HOME"])
    prefix = read_only_but(memory, cli.home)
    environment = bare(cli.home / "home/node", PATH=f"{SCRIPT.parent}:{os.defpath}", **variables)
    command = [word for key in ("ENTRYPOINT", "CMD") for word in json.loads(instructions("Dockerfile", key)[0])]
    check = json.loads(instructions("Dockerfile", "HEALTHCHECK")[0].partition(" CMD ")[2])

    def healthy():
        return subprocess.run([*prefix, *check], env=environment, capture_output=True).returncode == 0

    assert not healthy()
    with subprocess.Popen([*prefix, *command], env=environment) as sidecar:
        try:
            wait_until(lambda: healthy() and cli.export("-w", memory / "main"), "the first capture", interval=0.2)
            sidecar.send_signal(signal.SIGTERM)
            assert sidecar.wait(30) == 0
        finally:
            sidecar.kill()
    assert set(cli.texts("-w", memory / "main")) == {FACT} and snapshot(state.path) == before


def test_the_images_do_not_run_as_root():
    assert instructions("Dockerfile", "USER")[-1] == "1000:1000"
    assert instructions("gateway.Dockerfile", "USER")[-1] == "node"


def test_the_build_context_holds_all_that_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = [project["project"]["readme"], *project["project"]["license-files"], *wheel["packages"]]
    kept = re.findall("(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    assert {path.split("/")[0] for path in (*needed, *wheel["force-include"], "pyproject.toml")} == set(kept)


def test_compose_shares_the_memory_and_keeps_the_state_read_only(cli):
    for compose in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(compose[0]) and not subprocess.run([*compose, "version"], capture_output=True).returncode:
            break
    else:
        pytest.skip("Docker Compose is not installed")
    config = subprocess.check_output([*compose, "-f", ROOT / "deploy/compose.yaml", "config", "--format", "json"])
    mounts = {}
    for name, service in json.loads(config)["services"].items():
        dockerfile = Path(service["build"]["context"], service["build"]["dockerfile"])
        assert dockerfile.parent == ROOT / "deploy"
        volumes = {volume["target"]: volume for volume in service["volumes"]}
        variables = image_variables(dockerfile.name)
        state = volumes[image_variables("Dockerfile")["OPENCLAW_STATE_DIR"]]
        memory, settings = volumes[variables["THROUGHLINE_HOME"]], volumes[variables["THROUGHLINE_CONFIG_DIR"]]
        assert state.get("read_only", False) == (name == "throughline")
        assert memory["type"] == "volume" and not memory.get("read_only")
        mounts[name] = [state["source"], memory["source"], settings["source"]]
    assert mounts["throughline"] == mounts["openclaw-gateway"] == [str(cli.home / ".openclaw"), "memory", "config"]


if __name__ == "__main__":
    for path, text in shipped().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
