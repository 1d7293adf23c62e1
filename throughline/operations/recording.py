"""Record the runs that the plugin forwards, each in its agent's workspace."""

from collections.abc import Callable
from functools import partial

from throughline import session_keys
from throughline.config import Settings
from throughline.errors import ThroughlineError, explained
from throughline.model import Json
from throughline.operations.workspaces import workspace_for
from throughline.recorder.archive import Archive
from throughline.recorder.collector import Collector
from throughline.sources.installation import agent_id, state_dir_of


class Recording:
    def __init__(self, settings: Settings, log: Callable[[str], None]) -> None:
        self._settings, self._log = settings, log
        self._collectors: dict[str, Collector] = {}
        self._told: set[str] = set()

    def take(self, line: Json, size: int) -> None:
        key = str(line["caller"].get("sessionKey") or "")
        if key and not session_keys.is_incognito(key):  # with no key, nothing shows that it is not incognito
            self._guarded(lambda: self._take(line, size, line["caller"].get("agentId") or session_keys.split(key)[0]))

    def tick(self, *, closing: bool = False) -> None:
        for collector in self._collectors.values():
            self._guarded(partial(collector.tick, closing=closing))

    def _take(self, line: Json, size: int, agent: str) -> None:
        if not (collector := self._collectors.get(agent)):
            state_dir = state_dir_of(self._settings.state_dir)
            workspace = workspace_for(self._settings, None, agent_id(agent), state_dir, create=True)
            collector = self._collectors[agent] = Collector(Archive(workspace), self._settings)
        try:
            collector.take(line, size)
        except (LookupError, TypeError, ValueError, AttributeError) as error:  # its message could quote the run
            self._tell(f"cannot understand OpenClaw's {line['hook']} ({type(error).__name__}): upgrade Throughline")
            collector.mark_loss(line)

    def _guarded(self, work: Callable[[], None]) -> None:
        """One run that cannot be written must not cost the others."""
        try:
            work()
        except (ThroughlineError, OSError) as error:
            self._tell(str(explained(error)))
        except (TypeError, ValueError, RecursionError) as error:
            self._tell(f"cannot write a run down ({type(error).__name__}); the others are not affected")

    def _tell(self, problem: str) -> None:
        if problem not in self._told:
            self._told.add(problem)
            self._log(f"recorder: {problem}")
