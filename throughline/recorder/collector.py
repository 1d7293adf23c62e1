"""Sort one agent's hooks into runs, and write each down when it ends and while it lasts."""

from contextlib import suppress

from throughline import addresses, session_keys, times
from throughline.config import Settings
from throughline.model import Json
from throughline.pipeline.intake import toolkit_for
from throughline.recorder import messages, steps
from throughline.recorder.archive import ID_LENGTH, Archive, UnreadableRun, name_of
from throughline.recorder.assembly import Assembly
from throughline.recorder.masking import RunMasker
from throughline.sources.installation import Installation
from throughline.sources.loose import section

MAX_RUN_BYTES = 128 << 20  # of hooks; beyond it only the run's end is taken
_OPENING = ("before_model_resolve", "before_prompt_build", "before_agent_run", "injected", "llm_input", "lost")
_SAVE_EVERY = 2000  # ms
_RETRY_WITHIN = 2 * times.MINUTE  # for which an ended run may still get another attempt
_ABANDONED_AFTER = 6 * times.HOUR
_MAX_RUNS = 200
_MAX_SESSIONS = 2000
_MAX_WAITING = 10  # events of a session that wait for its next run


class _Open:
    def __init__(self, assembly: Assembly, masker: RunMasker) -> None:
        self.assembly, self.masker = assembly, masker
        self.heard_at = self.saved_at = times.now()
        self.size = 0
        self.changed = True
        self.saved_as = ""


class _Session:
    def __init__(self) -> None:
        self.run_id = ""
        self.last_file = ""
        self.compaction: Json | None = None  # under way
        self.history: list[Json] | None = None  # before that compaction, where its hook tells it
        self.last_call: list[Json] = []  # the hooks of the latest model call during that compaction
        self.waiting: list[Json] = []
        self.masker: RunMasker | None = None


class Collector:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self._archive, self._settings = archive, settings
        self._runs: dict[str, _Open] = {}
        self._sessions: dict[str, _Session] = {}
        self._expired_at = 0

    def take(self, line: Json, size: int) -> None:
        hook, at, caller, event = line["hook"], line["at"], line["caller"], line["event"]
        session = self._session(caller["sessionKey"])
        if hook in ("session_start", "session_end", "before_compaction", "after_compaction"):
            self._of_session(session, hook, at, event)
            return
        if hook.startswith("model_call") and session.compaction:  # the summary, whose text no hook tells
            session.compaction["model_calls"] += hook == "model_call_started"
            session.last_call = [line] if hook == "model_call_started" else [*session.last_call, line]
            return
        if session.compaction and session.last_call and hook == "before_message_write" and messages.is_output(event):
            self._resume(session)
        run_id = caller.get("runId") or event.get("runId")
        found = self._runs.get(run_id or session.run_id)
        # A job with a lasting session uses that session's id for every run.
        repeated = found and hook == "before_model_resolve" and found.assembly.run["status"] == "ok"
        if run_id and hook in _OPENING and (not found or repeated):
            found = self._open(run_id, line, session)
        if not found or not (run_id or found.assembly.in_attempt):
            return
        if hook == "llm_input":
            session.run_id, session.compaction = run_id, None
            self._hand_over(session, found.assembly)
        found.size += size
        if found.size > MAX_RUN_BYTES and hook not in ("agent_end", "lost"):
            hook, event = "lost", {"count": 1}
        found.assembly.take(hook, at, event)
        found.heard_at, found.changed = times.now(), True
        if hook == "llm_output":
            self._save(run_id or session.run_id)

    def mark_loss(self, line: Json) -> None:
        """For an event that could not be understood."""
        self.take(line | {"hook": "lost", "event": {"count": 1}}, 0)

    def tick(self, *, closing: bool = False) -> None:
        now = times.now()
        for run_id, found in list(self._runs.items()):
            if found.changed and (closing or now - found.saved_at >= _SAVE_EVERY):
                self._save(run_id)
            patience = _ABANDONED_AFTER if found.assembly.run["status"] == "unfinished" else _RETRY_WITHIN
            if now - found.heard_at > patience:
                self._runs.pop(run_id, None)
        if now - self._expired_at >= times.MINUTE:
            self._expired_at = now
            self._archive.expire(self._settings)

    def _session(self, key: str) -> _Session:
        session = self._sessions[key] = self._sessions.pop(key) if key in self._sessions else _Session()
        if len(self._sessions) > _MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return session

    def _of_session(self, session: _Session, hook: str, at: int, event: Json) -> None:
        """These hooks name no run. An end belongs to the session's last run, and the others to its present or next."""
        found = self._runs.get(session.run_id)
        if hook == "before_compaction":
            counts = {"messages_before": event.get("messageCount"), "tokens_before": event.get("tokenCount")}
            session.compaction = {"type": "compaction", "at": at, "model_calls": 0, **counts}
            session.history = messages.history_of(event["messages"]) if event.get("messages") else None
            session.last_call = []
        elif hook == "after_compaction":
            step = session.compaction or {"type": "compaction", "at": at, "model_calls": 0}
            step |= {"messages_after": event.get("messageCount"), "tokens_after": event.get("tokenCount")}
            session.waiting.append({name: value for name, value in step.items() if value not in (None, -1)})
            session.compaction = None
            if found and found.assembly.in_attempt:
                self._hand_over(session, found.assembly)
        elif hook == "session_start":
            session.waiting.append({"type": hook, "at": at})
        else:
            self._end_session(session, {"type": hook, "at": at, "reason": event.get("reason")})
        del session.waiting[:-_MAX_WAITING]

    def _resume(self, session: _Session) -> None:
        """No hook ends a compaction that fails, or after which 2026.7 retries. Then its last call was the run's own."""
        if session.compaction and (found := self._runs.get(session.run_id)) and found.assembly.in_attempt:
            session.compaction["model_calls"] -= 1
            self._of_session(session, "after_compaction", session.last_call[0]["at"], {})
            for line in session.last_call:
                found.assembly.take(line["hook"], line["at"], line["event"])

    def _end_session(self, session: _Session, step: Json) -> None:
        if found := self._runs.get(session.run_id):
            found.assembly.note(step)
            self._save(session.run_id)
        elif last := self._last_run(session):
            last["steps"].append(step)
            self._archive.save(last, only_beside=session.last_file)
        if step["reason"] != "compaction":
            session.last_file, session.run_id = "", ""
            session.waiting = [other for other in session.waiting if other["type"] != "compaction"]

    def _hand_over(self, session: _Session, assembly: Assembly) -> None:
        for step in session.waiting:
            if step["type"] == "compaction":
                assembly.compacted(step, session.history or self._last_history(session))
            else:
                assembly.note(step)
        session.waiting, session.history = [], None

    def _last_history(self, session: _Session) -> list[Json] | None:
        if not (context := steps.context_after((self._last_run(session) or {}).get("steps", []))):
            return None
        if "prompt" in context:  # an injection does not stay in the history
            context["prompt"] = steps.own_text(context, "prompt")
        return steps.conversation(context)

    def _last_run(self, session: _Session) -> Json | None:
        """From its file, so that what has been forgotten stays so."""
        with suppress(FileNotFoundError, UnreadableRun):
            return self._archive.load(session.last_file) if session.last_file else None
        return None

    def _open(self, run_id: str, line: Json, session: _Session) -> _Open:
        for old in [run_id] if run_id in self._runs else list(self._runs)[: -_MAX_RUNS + 1]:
            self._save(old)
            self._runs.pop(old, None)
        installation = Installation.find(self._settings.state_dir)
        masker = session.masker = RunMasker(toolkit_for(self._settings.config_dir).secrets, session.masker)
        masker.learn_config(installation.config)
        agent = self._archive.workspace.agent
        assembly = Assembly(self._header(run_id, line), lambda *model: _configured(installation, agent, *model))
        self._runs[run_id] = found = _Open(assembly, masker)
        return found

    def _header(self, run_id: str, line: Json) -> Json:
        workspace, caller = self._archive.workspace, line["caller"]
        place = session_keys.place_of(caller["sessionKey"], "main", workspace.hasher)
        channel = str(caller.get("channel") or caller.get("messageProvider") or "")
        people = [addresses.exact(channel, str(caller[name])) for name in ("senderId", "chatId") if caller.get(name)]
        subjects = [
            f"session:{caller.get('sessionId') or ''}",
            f"conversation:{place.conversation}",
            f"job:{str(caller.get('jobId') or place.job).lower()}",
            *(f"person:{party}" for party in (place.party, *map(workspace.hasher.party, people))),
        ]
        return {
            "id": workspace.hasher(f"run:{run_id}:{line['at']}")[:ID_LENGTH],
            "agent": workspace.agent,
            "at": line["at"],
            "session": caller.get("sessionId"),
            "kind": caller["trigger"] if caller.get("trigger") in ("cron", "heartbeat") else place.kind,
            "channel": channel or None,
            "openclaw": line.get("openclaw"),
            "subjects": sorted({subject for subject in subjects if not subject.endswith(":")}),
        }

    def _save(self, run_id: str) -> None:
        found = self._runs[run_id]
        found.saved_at, found.changed = times.now(), False
        found.masker.use(toolkit_for(self._settings.config_dir).secrets)  # or it would undo a `forget --secrets`
        if self._archive.save(found.masker(found.assembly.run), only_beside=found.saved_as):
            found.saved_as = name_of(found.assembly.run)
            for session in self._sessions.values():
                if session.run_id == run_id:
                    session.last_file = found.saved_as


def _configured(installation: Installation, agent: str, provider: str, model: str) -> Json:
    """An agent's own parameters beat the model's, which beat the defaults."""
    defaults = section(installation.config, "agents", "defaults")
    common = section(defaults, "params")
    of_model = section(installation.agent_setting(agent, "models"), f"{provider}/{model}", "params")
    own = {
        name: value for name, value in installation.agent_setting(agent, "params").items() if common.get(name) != value
    }
    found = {"params": common | of_model | own, "thinking_default": defaults.get("thinkingDefault")}
    return {name: value for name, value in found.items() if value}
