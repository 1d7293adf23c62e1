"""The manifests fit Kubernetes' schema, and their containers' commands work with what they mount."""

import kubernetes_validate
import pytest
import yaml

from tests.conftest import ROOT
from tests.rig import wait_until
from tests.states import State

MANIFESTS = {
    manifest["kind"]: manifest
    for path in (ROOT / "deploy/kubernetes").iterdir()
    for manifest in yaml.safe_load_all(path.read_text())
}
DISK = "The disk is 91% full."


@pytest.mark.parametrize("version", ["1.30", "1.34"])
@pytest.mark.parametrize("kind", sorted(MANIFESTS))
def test_a_manifest_fits_the_schema(kind, version):
    kubernetes_validate.validate(MANIFESTS[kind], version, strict=True)


def test_the_schema_check_finds_a_misspelt_field():
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(MANIFESTS["CronJob"] | {"sepc": {}}, "1.34", strict=True)


def enter(container, root, monkeypatch):
    """Stand in for the kubelet, with `root` as the pod's file system. Return the container's arguments."""
    assert {"configMapRef": {"name": MANIFESTS["ConfigMap"]["metadata"]["name"]}} in container["envFrom"]
    assert {"secretRef": {"name": "throughline-postgres"}} in container["envFrom"]
    mounts = {mount["name"]: root / mount["mountPath"].lstrip("/") for mount in container["volumeMounts"]}
    for folder in mounts.values():
        folder.mkdir(parents=True, exist_ok=True)
    (mounts["key"] / "hashing.key").write_text("5a" * 32)
    of_image = {"THROUGHLINE_HOME": "/var/lib/throughline", "OPENCLAW_STATE_DIR": "/home/node/.openclaw"}
    assert mounts["memory"] == root / "var/lib/throughline"
    for name, value in (of_image | MANIFESTS["ConfigMap"]["data"]).items():
        monkeypatch.setenv(name, f"{root}{value}" if value.startswith("/") else value)
    return container["args"]


def test_the_cron_job_consolidates_what_the_sidecars_captured(cli, database, monkeypatch):
    _, sidecar = MANIFESTS["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    for pod in (cli.home / "pod0", cli.home / "pod1"):
        State(pod / "home/node/.openclaw").session("cron:j1:run:1").cron_turn("j1", DISK)
        with cli.process(*enter(sidecar, pod, monkeypatch)) as process:
            try:
                wait_until((pod / "var/lib/throughline/main/health.json").exists, "the sidecar's first run")
            finally:
                process.terminate()
    job = MANIFESTS["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    for container in (*job["initContainers"], *job["containers"]):
        cli(*enter(container, cli.home / "job", monkeypatch))
    assert [(memory["text"], memory["count"]) for memory in cli.export()] == [(DISK, 2)]
