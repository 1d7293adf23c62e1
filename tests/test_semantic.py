"""With the real models, which the first run fetches from the hub."""

import json
import os
import shutil

import pytest

from tests.states import ADA, BEN

hub = pytest.importorskip("huggingface_hub", reason="the semantic extra is not installed")

CAR, DOG = "The mechanic replaced the brakes of the Volvo.", "The vet vaccinated the puppy."


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    try:
        for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
            shutil.copy(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name), folder / os.path.basename(name))
    except OSError:
        pytest.skip("the model hub is out of reach")
    return folder


@pytest.fixture(scope="module")
def reranker_folder(model_folder, tmp_path_factory):
    folder = shutil.copytree(model_folder, tmp_path_factory.mktemp("models") / "both") / "reranker"
    folder.mkdir()
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (folder / name).symlink_to(hub.hf_hub_download("cross-encoder/ms-marco-MiniLM-L6-v2", name))
    return folder


@pytest.fixture(params=["folder", "hub"])
def embedded(request, cli, files, model_folder):
    cli.write_config(
        "throughline.toml", f"semantic_model = '{model_folder if request.param == 'folder' else 'default'}'"
    )
    files.direct(ADA).turn(CAR)
    files.direct(BEN).turn(DOG)
    cli("run")
    (cli.config / "throughline.toml").unlink()


def test_a_line_is_found_by_its_meaning_and_only_by_its_readers(cli, embedded):
    assert cli.recall("Was my car repaired?") == cli.recall("car repair", "--sender", f"telegram:{ADA}") == [CAR]
    assert cli.recall("car repair", "--sender", f"telegram:{BEN}") == []
    assert cli.recall("What is the capital of Mongolia?") == []


def test_off_goes_back_to_words(cli, embedded, monkeypatch):
    monkeypatch.setenv("THROUGHLINE_SEMANTIC_MODEL", "off")
    assert (cli.recall("car repair"), cli.recall("brakes")) == ([], [CAR])


def test_capture_never_loads_the_model_and_a_missing_one_loses_nothing(cli, files, monkeypatch):
    monkeypatch.setenv("THROUGHLINE_SEMANTIC_MODEL", str(cli.home / "nowhere"))
    files.session().turn(CAR)
    cli("capture")
    assert "has no model.onnx" in cli("consolidate", code=2).stderr
    assert cli.recall("brakes") == [CAR]


def test_the_reranker_gives_the_scores_on_its_model_card(reranker_folder):
    from throughline.semantic.reranker import Reranker

    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    scores = Reranker(str(reranker_folder)).scores("How many people live in Berlin?", passages * 4)
    assert scores == pytest.approx([8.607, -4.320] * 4, abs=0.01)


ANSWER = "Leeds has a population of about 800,000."
ECHO = "Many people who live in Leeds ask how to order."
QUESTION = "How many people live in Leeds?"


@pytest.fixture
def leeds(cli, files):
    files.direct(ADA).turn(ANSWER)
    files.direct(BEN).turn(ECHO)


@pytest.mark.parametrize("source", ["folder", "hub"])
def test_a_reranker_prefers_an_answer_to_an_echo(cli, leeds, reranker_folder, monkeypatch, source):
    monkeypatch.setenv("THROUGHLINE_SEMANTIC_MODEL", "default")
    cli("run")
    assert cli.recall(QUESTION) == [ECHO, ANSWER]
    monkeypatch.setenv("THROUGHLINE_SEMANTIC_MODEL", str(reranker_folder.parent) if source == "folder" else "precise")
    cli("run")
    monkeypatch.delenv("THROUGHLINE_SEMANTIC_MODEL")
    assert cli.recall(QUESTION) == [ANSWER, ECHO]
    assert cli.recall(QUESTION, "--sender", f"telegram:{BEN}") == [ECHO]


@pytest.fixture
def broken_reranker(cli, leeds, reranker_folder, monkeypatch):
    folder = shutil.copytree(reranker_folder.parent, cli.home / "model", symlinks=True)
    (weights := folder / "reranker/model.safetensors").unlink()
    weights.write_bytes(b"cut short")
    monkeypatch.setenv("THROUGHLINE_SEMANTIC_MODEL", str(folder))
    cli("run")


def test_a_damaged_reranker_is_named(cli, broken_reranker):
    assert "cannot load the model" in cli("recall", QUESTION, code=2).stderr


def test_a_query_that_names_a_time_is_not_reranked(cli, broken_reranker):
    assert ANSWER in cli.recall("population of Leeds today")


def test_a_turn_never_waits_for_the_reranker(cli, broken_reranker):
    caller = {"sessionKey": f"agent:main:telegram:direct:{ADA}", "channel": "telegram", "senderId": str(ADA)}
    request = json.dumps({"id": 1, "hook": "prompt", "caller": caller, "message": QUESTION})
    output, errors = cli.process("bridge", stdin=-1).communicate(f"{request}\n")
    assert ANSWER in output and not errors


def test_the_reranker_reads_only_what_the_reader_may_see(cli, files, reranker_folder, monkeypatch):
    from throughline.semantic.reranker import Reranker

    monkeypatch.setenv("THROUGHLINE_SEMANTIC_MODEL", "precise")
    cli.write_config("access.toml", "[[share]]\nlabels = ['public']\nwith = ['everyone']")
    files.session().turn(DOG)
    cli("run")
    cli("remember", "The safe is behind the painting.")
    cli("remember", CAR, "--label", "public")
    cli("consolidate")
    read, scores = [], Reranker.scores
    monkeypatch.setattr(Reranker, "scores", lambda self, query, texts: read.extend(texts) or scores(self, query, texts))
    cli.recall("brakes", "--limit", "1")
    assert f"The safe is behind the painting. {CAR}" in read
    read.clear()
    assert cli.recall("brakes", "--sender", f"telegram:{BEN}") == read == [CAR]
