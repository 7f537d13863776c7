"""Report which workers are alive, which tools they have loaded, and which tools none can run."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Count, QuerySet
from django.utils import timezone

from toolhub.calls import locks
from toolhub.calls.deployment.rollout import live_servers
from toolhub.calls.models import Call, Registration, RunBy, ToolVersion, Worker
from toolhub.calls.models.installation import definition_of
from toolhub.calls.status import Status
from toolhub.database.statements import Select
from toolhub.tools.agent import queue_of
from toolhub.tools.tool import Options

_AGENT = queue_of("")
_OLDEST = 500


def _for_workers(status: Status) -> QuerySet[Call]:
    return Call.objects.filter(status=status, run_by=RunBy.TOOLHUB)


_oldest_queued = Select(
    lambda: _for_workers(Status.QUEUED).order_by("id").values_list("version")[:_OLDEST]
)


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(alive_until__gt=timezone.now())


def behaviours_with_a_worker() -> set[str]:
    return {one for held in live_workers().values_list("behaviours", flat=True) for one in held}


def has_an_idle_process() -> bool:
    sizes = dict(live_workers().values_list("id", "concurrency"))
    busy = [one for one in locks.taken() if one.worker_id in sizes and not one.held_until]
    return len(busy) < sum(sizes.values())


def calls_lack_a_worker() -> bool:
    """Return whether some queued call has no worker that can run it.

    Such calls stay in the queue, so only the oldest are read. That is cheap enough for every page.
    """
    needed = {definition_of(version).behaviour for (version,) in _oldest_queued()}
    return bool(needed and needed - behaviours_with_a_worker())


@dataclass(frozen=True)
class Member:
    """A live worker, with the versions of tools and the built-in agents that it has loaded."""

    worker: Worker
    running: int
    current: list[ToolVersion]
    outdated: list[ToolVersion]
    """Versions that no server offers any longer, so that no new call is made against them."""
    unregistered: int
    """How many of its definitions no server has offered. Not even their names are known."""
    agents: list[str]

    @property
    def queues(self) -> list[str]:
        named = {_queue(version) for version in [*self.current, *self.outdated]}
        return sorted(named | {Options.queue} if self.agents else named)


@dataclass(frozen=True)
class Coverage:
    """How many workers and calls a tool has. The tool is offered, or has queued calls."""

    version: ToolVersion
    workers: int
    queued: int
    running: int

    @property
    def queue(self) -> str:
        return _queue(self.version)


class Registry:
    """A snapshot of the live workers and of the calls that are queued or running."""

    def __init__(self) -> None:
        workers = list(live_workers().order_by("name"))
        holders = Counter(one for worker in workers for one in worker.behaviours)
        offered = Registration.objects.select_related("version")
        self._current = {one.version.behaviour: one.version for one in offered if one.version}
        beside = {digest for server in live_servers() for digest in server.versions}
        for version in ToolVersion.objects.filter(digest__in=beside):  # They differ in a rollout.
            self._current.setdefault(version.behaviour, version)
        queued, running = _by_behaviour(Status.QUEUED), _by_behaviour(Status.RUNNING)
        others = {*holders, *queued} - self._current.keys()
        earlier = ToolVersion.objects.filter(behaviour__in=others).order_by("created_at")
        self._known = {one.behaviour: one for one in earlier} | self._current
        busy = Call.objects.filter(status=Status.RUNNING).values_list("worker_id")
        load = dict(busy.annotate(Count("id")))
        self.members = [self._member(worker, load.get(worker.id, 0)) for worker in workers]
        self.tools = [
            Coverage(version, holders[one], queued.get(one, 0), running.get(one, 0))
            for one, version in sorted(self._known.items(), key=lambda pair: pair[1].name)
            if one in self._current or one in queued
        ]

    @property
    def without_a_worker(self) -> list[Coverage]:
        return [one for one in self.tools if not one.workers]

    def _member(self, worker: Worker, running: int) -> Member:
        agents = [one.removeprefix(_AGENT) for one in worker.behaviours if one.startswith(_AGENT)]
        known = [self._known[one] for one in worker.behaviours if one in self._known]
        known.sort(key=lambda version: version.name)
        return Member(
            worker=worker,
            running=running,
            current=[one for one in known if one.behaviour in self._current],
            outdated=[one for one in known if one.behaviour not in self._current],
            unregistered=len(worker.behaviours) - len(known) - len(agents),
            agents=agents,
        )


def _by_behaviour(status: Status) -> dict[str, int]:
    return dict(_for_workers(status).values_list("version__behaviour").annotate(Count("id")))


def _queue(version: ToolVersion) -> str:
    return version.as_definition().as_options.queue
