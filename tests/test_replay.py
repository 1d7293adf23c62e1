"""What a replay decides. tests/e2e/test_recorder.py runs it on OpenClaw."""

import json
import urllib.error
import urllib.request

import pytest

from tests.forwarded import Conversation, memory_block, record
from tests.recorded import FERRY, NOTE, archive_of, errand, installation  # noqa: F401
from throughline.errors import UsageError
from throughline.recorder import steps
from throughline.recorder.replay.fixtures import read_fixtures
from throughline.recorder.replay.patches import Patch, read_patches
from throughline.recorder.replay.player import MAX_LIVE_CALLS, Plan, Player
from throughline.recorder.replay.proxy import CANARY, STAND_IN, Proxy, serving
from throughline.recorder.replay.scratch import Provider


@pytest.fixture
def recorded(cli):
    def found(conversation):
        record(conversation)
        return archive_of(cli).find("last")

    return found


@pytest.fixture
def file(cli):
    def written(text):
        (cli.home / "given.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(cli.home / "given.toml")

    return written


def results(player):
    calls = [call for calls in iter(player.next_recorded, []) for call in calls]
    return [(call["source"], call["result"]["text"]) for call in calls]


def calling(tool, arguments):
    return {"role": "assistant", "content": [{"type": "toolCall", "id": "c", "name": tool, "arguments": arguments}]}


def test_fixtures_answer_the_calls_that_they_name_and_the_recording_the_rest(recorded, file):
    chat = Conversation().begin("Look.")
    for place, path in enumerate(["a.txt", "a.txt", "b.txt", "c.md", "a.txt"]):
        chat.call("tool_call", {"id": "openclaw:core:read", "args": {"path": path}}, f"Result {place}.")
    fixtures = """
        fixture = [
            {tool = "read", step = 4, inject = "Other."},
            {tool = "read", when = {path = '^b'}, error = "Gone."},
            {tool = "*", when = {path = 'md$'}, block = "No."},
            {tool = "write", inject = ""},
        ]"""
    player = Player(recorded(chat.end("Done.")), Plan(fixtures=read_fixtures(file(fixtures))))
    assert results(player) == [
        ("recording", "Result 0."),
        ("inject", "Other."),
        ("error", "Gone."),
        ("block", "No."),
        ("recording", "Result 4."),
    ]
    assert [where.split(" of ")[0] for where in player.answers.unused] == ["fixture 4"]


def test_a_recorded_result_answers_once_and_only_the_same_call(recorded):
    player = Player(recorded(errand()), Plan(live=True))
    made = [("write", NOTE | {"path": "x"}), ("tool_call", {"id": "write", "args": NOTE}), ("write", NOTE)]
    assert [player.take_live(calling(*call))[0]["source"] for call in made] == ["unanswered", "recording", "unanswered"]


def test_a_live_model_that_never_stops_is_stopped(recorded):
    player = Player(recorded(errand()), Plan(live=True))
    answered = [bool(player.take_live(calling("write", NOTE))) for _ in range(MAX_LIVE_CALLS)]
    assert answered == [True] * (MAX_LIVE_CALLS - 1) + [False] and player.run("id", "")["status"] == "error"


def asked(run, patches):
    context = Player(run, Plan(patches=patches, live=True)).live_request()["context"]
    texts = ["".join(block.get("text", "call") for block in message["content"]) for message in context["messages"]]
    return context["systemPrompt"], texts


@pytest.mark.parametrize(
    ("patch", "read"),
    [
        ('item = "memory"\ndrop = true', ["Note it.", "call", "Written.", "Done.", "When?"]),
        ('item = "memory"\ntext = "Other."', ["Note it.", "call", "Written.", "Done.", "Other.\n\nWhen?"]),
        ('item = "memory"\nfind = "06:40"\ntext = "07:10"', [memory_block("The ferry leaves at 07:10.") + "\n\nWhen?"]),
        ('item = "prompt"\ntext = "Where?"', [f"{FERRY}\n\nWhere?"]),
        ('item = "guidance"\ntext = "Be brief."', [f"Be brief.\n\n{FERRY}\n\nWhen?"]),
        ('item = "message:2"\ndrop = true', ["Note it.", "Done.", f"{FERRY}\n\nWhen?"]),
        ('item = "message:3"\ntext = "No room."', ["No room.", "Done.", f"{FERRY}\n\nWhen?"]),
    ],
)
def test_a_patch_changes_what_the_model_reads(recorded, file, patch, read):
    run = recorded(errand(injected="").turn("When?", "Soon.", FERRY))
    assert asked(run, read_patches(file(f"[[patch]]\n{patch}")))[1][-len(read) :] == read


def test_a_patch_reads_the_same_from_windows(recorded, file):
    text = '\n[[patch]]\n\nitem = "system"\ntext = """\nBe brief.\nSay café."""\n\n'
    windows = read_patches(file(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()))
    assert windows == read_patches(file(text)) and asked(recorded(errand()), windows)[0] == "Be brief.\nSay café."


def test_a_patch_of_the_prompt_that_hits_the_memory_changes_it_and_a_call_cannot_be_patched(recorded):
    run = recorded(errand(injected="").turn("When?", "Soon.", FERRY))
    context = Player(run, Plan(patches=[Patch("", "prompt", "tram", "ferry")])).steps[0]["context"]
    assert context["memory"] == FERRY.replace("ferry", "tram")
    with pytest.raises(UsageError, match="cannot be patched"):
        Player(run, Plan(patches=[Patch("", "message:2", "x", "(calls)")]))


def test_a_patch_holds_through_a_retry(recorded):
    chat = Conversation().begin("When?", FERRY).speak(stop="error").end().attempt(f"{FERRY}\n\nWhen?")
    player = Player(recorded(chat.end("Soon.")), Plan(patches=[Patch("", "memory")]))
    assert (
        results(player) == [] and steps.last_reply(player.steps) == "Soon." and "ferry" not in json.dumps(player.steps)
    )


def test_a_later_checkpoint_keeps_the_steps_numbers(recorded, file):
    chat = Conversation().begin("Note it.").call("write", NOTE, "First.").compact("I wrote it.")
    fixtures = read_fixtures(file('[[fixture]]\ntool = "read"\nstep = 6\ninject = "Mine."'))
    run = recorded(chat.call("write", NOTE, "Second.").call("read", {}, "Third.").end("Done."))
    player = Player(run, Plan("after-compaction", fixtures=fixtures))
    assert results(player) == [("recording", "Second."), ("inject", "Mine.")]


@pytest.mark.parametrize(
    ("option", "text", "said"),
    [
        ("--patch", "", "holds no [[patch]]"),
        ("--patch", "[patch]\nitem = 'memory'", "written as [[patch]]"),
        ("--patch", "[[patch]]\nitem = 'memory'\ndrop = false", "exactly one of drop, text"),
        ("--patch", "[[patch]]\nitem = 'message:9'\ndrop = true", "it has settings, system"),
        ("--patch", "[[patch]]\nitem = 'guidance'\ndrop = true", "no item 'guidance'"),
        ("--patch", "[[patch]]\nitem = 'guidance'\ntext = ''", "no item 'guidance'"),
        ("--patch", "[[patch]]\nitem = 'settings'\nfind = '200000'\ntext = '\"1\"'", "context_tokens must be"),
        ("--patch", "[[patch]]\nitem = 'prompt'\ndrop = true", "replace it instead"),
        ("--patch", "[[patch]]\nitem = 'system'\nfind = 'absent'\ntext = ''", "does not hold that text"),
        ("--patch", "[[patch]]\nitem = 'tools'\ntext = '[1]'", "must be JSON"),
        ("--patch", "[[patch]]\nitem = 'settings'\ntext = 'hot'", "must be JSON"),
        ("--fixtures", "[[fixture]]\ninject = 'x'", "names no tool"),
        ("--fixtures", "[[fixture]]\ntool = 'a'\ninject = 'x'\nerror = 'y'", "exactly one of"),
        ("--fixtures", "[[fixture]]\ntool = 'a'\nresult = 'x'", "unknown key 'result'"),
        ("--fixtures", "[[fixture]]\ntool = 'a'\ninject = 'x'\nwhen = {path = '('}", "regular expression"),
        ("--fixtures", "[[fixture]]\ntool = 'a'\ninject = 'x'\nwhen = {path = 5}", "regular expression"),
        ("--fixtures", '{"tool": "a"}', "not valid TOML"),
        ("--fixtures", "tool = 'é'".encode("utf-16"), "not UTF-8"),
        ("--from", None, "choose from start"),
        ("--model", None, "add --live"),
        ("--openclaw", None, "cannot find the command"),
        ("--fixtures", None, "there is no file"),
    ],
)
def test_wrong_input_stops_before_openclaw_starts(cli, file, option, text, said):
    record(errand())
    error = cli("runs", "replay", "last", option, "absent" if text is None else file(text), code=2).stderr
    assert said in error and error.count("\n") == 1


def completion(proxy, tools=(STAND_IN, CANARY), returned=0):
    request = {"tools": [{"function": {"name": name}} for name in tools]}
    stream = proxy.respond("v1/chat/completions", request | {"messages": [{"role": "tool"}] * returned})
    delta = json.loads(stream.split(b"\n")[0].removeprefix(b"data: "))["choices"][0]["delta"]
    return [call["function"]["name"] for call in delta.get("tool_calls", ())]


def test_openclaw_is_only_ever_asked_for_the_stand_in(recorded):
    proxy = Proxy(Player(recorded(errand()), Plan()))
    assert completion(proxy) == [CANARY]
    proxy.respond("blocked", {"tool": CANARY})
    assert (completion(proxy), completion(proxy, returned=2), proxy.played) == ([STAND_IN], [], True)


@pytest.mark.parametrize(
    ("told", "tools", "why"),
    [
        (["blocked"], (STAND_IN, CANARY, "exec"), "offers the tools exec"),
        ([], (STAND_IN, CANARY), "did not let a plugin block"),
        (["blocked", "escaped"], (STAND_IN, CANARY), "ran a tool"),
    ],
)
def test_nothing_is_played_to_an_openclaw_that_could_run_a_tool(recorded, told, tools, why):
    proxy = Proxy(Player(recorded(errand()), Plan()))
    completion(proxy)
    for path in told:
        proxy.respond(path, {"tool": CANARY})
    assert completion(proxy, tools) == completion(proxy) == [] and why in proxy.refusal and not proxy.played


def test_the_proxy_answers_only_at_its_own_address(recorded):
    post = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with serving(Proxy(Player(recorded(errand()), Plan(live=True)))) as address:
        assert b"Note it." in post(f"{address}/ticket", b'{"ticket": -1}').read()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            post(f"{address.rpartition('/')[0]}/ticket", b'{"ticket": -1}')


def test_a_live_replay_takes_the_providers_keys_and_no_channels(monkeypatch):
    for name in ("ACME_ORG", "TELEGRAM_BOT_TOKEN", "OPENCLAW_GATEWAY_TOKEN"):
        monkeypatch.setenv(name, "set")
    own = {"baseUrl": "http://127.0.0.1:1", "localService": {"command": "serve"}}
    provider = Provider.of("acme", {"env": {"vars": {"ACME_API_KEY": "k"}}, "models": {"providers": {"acme": own}}})
    assert provider.config == {"baseUrl": "http://127.0.0.1:1"} and {"ACME_ORG", "ACME_API_KEY"} <= {
        *provider.variables
    }
    assert not [name for name in provider.variables if "TOKEN" in name]
