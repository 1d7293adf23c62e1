"""The manual's examples work on a copy of sample_state/. tests/e2e/test_manual.py has those that need OpenClaw."""

import json
import os
import re
import shutil

import pytest

from tests.conftest import ROOT
from tests.docs import stand_ins
from tests.docs.pages import Block, Example, examples
from tests.docs.reader import Reader, needs_gateway


@pytest.fixture
def reader(tmp_path):
    """The owner of the sample's agent `front-desk`, and of no other."""
    state = shutil.copytree(ROOT / "sample_state", tmp_path / ".openclaw", ignore=shutil.ignore_patterns("back-office"))
    config = json.loads((state / "openclaw.json").read_text())
    del config["agents"]["entries"]["back-office"]
    (state / "openclaw.json").write_text(json.dumps(config))
    return Reader(tmp_path)


def with_server(example, url):
    blocks = [block._replace(text=re.sub(r"postgresql://[^'\"\s]+", url, block.text)) for block in example.blocks]
    return example._replace(blocks=blocks)


@pytest.mark.parametrize("example", [e for e in examples() if not needs_gateway(e)], ids=lambda example: example.name)
def test_an_example_works(example, reader, request):
    if "postgresql://" in example.script:
        server = request.getfixturevalue("server")
        server.start()
        example = with_server(example, server.url(server.new_database()))
    if "semantic_model" in example.script:
        reader.variables |= request.getfixturevalue("model_hub")
    if "THROUGHLINE_STORE=" not in example.script or "throughline backfill" not in example.script:
        reader.run("throughline backfill")
    reader.follow(example)
    for call in reader.stand_in_calls():
        stand_ins.check(call, reader.checkout)


@pytest.fixture
def model_hub():
    """The variables that lead another home to this user's models."""
    hub = pytest.importorskip("huggingface_hub", reason="the semantic extra is not installed")
    try:
        hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    except OSError:
        pytest.skip("the model hub is out of reach")
    passed_on = {name: value for name, value in os.environ.items() if re.match("(?i)HF_|SSL_|.*_PROXY$", name)}
    return passed_on | {"HF_HUB_CACHE": hub.constants.HF_HUB_CACHE}


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        (Block("sh", "helm install throughline\ntrue\n"), "command not found"),
        (Block("sh", "throughline recall fridge --newest | cat\n"), "No such option"),
        (Block("sh", "throughline recall zeppelin\n"), "nothing found"),
        (Block("console", "$ throughline recall fridge\nThe fridge is fine.\n"), "recall fridge"),
    ],
)
def test_a_wrong_example_is_noticed(reader, block, complaint):
    reader.run("throughline backfill")
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(Example("wrong", [block]))
