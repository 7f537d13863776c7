"""Hints through Redis: `run` as a Celery message, the rest by pub/sub."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from functools import cache

import redis
from celery import Celery
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry

from toolhub.calls.hints import Hint
from toolhub.celery import RUN_TASK

logger = logging.getLogger(__name__)

_BACKLOG = 10_000
_QUIET_SECONDS = 5


@cache
def client() -> redis.Redis:
    return redis.Redis.from_url(
        settings.REDIS_URL,
        socket_timeout=2,
        socket_connect_timeout=2,
        retry=Retry(NoBackoff(), 1),
        decode_responses=True,
    )


class Publisher:
    """Sends from a thread of its own, so that a Redis that is down or paused delays no request."""

    def __init__(self, app: Celery, namespace: str) -> None:
        self._app = app
        self._channel = f"{namespace}:hints"
        self._hints: queue.Queue[Hint] = queue.Queue(_BACKLOG)
        threading.Thread(target=self._work, name="publisher", daemon=True).start()

    def __call__(self, hint: Hint) -> None:
        self._hints.put_nowait(hint)

    def flush(self, seconds: float = 1) -> None:
        with self._hints.all_tasks_done:
            self._hints.all_tasks_done.wait_for(lambda: not self._hints.unfinished_tasks, seconds)

    def _work(self) -> None:
        is_down = False
        while True:
            hint = self._hints.get()
            try:
                self._publish(hint)
                is_down = False
            except Exception as error:
                if not is_down:
                    logger.warning("Redis is unavailable; calls wait until it is back: %s", error)
                is_down = True
            self._hints.task_done()

    def _publish(self, hint: Hint) -> None:
        if hint.kind == "run":
            self._app.send_task(RUN_TASK, args=[hint.id], queue=hint.queue, ignore_result=True)
        else:
            client().publish(self._channel, f"{hint.kind} {hint.id}")


def subscribe(namespace: str, hear: Callable[[Hint], object]) -> None:
    """Pass on what other processes publish, for as long as this one lives."""

    def listen() -> None:
        while True:
            try:
                _listen(f"{namespace}:hints", hear)
            except (redis.RedisError, OSError, ValueError):
                time.sleep(0.5)

    threading.Thread(target=listen, name="subscriber", daemon=True).start()


def _listen(channel: str, hear: Callable[[Hint], object]) -> None:
    with client().pubsub() as subscription:
        subscription.subscribe(channel)
        was_quiet = False
        while (message := subscription.get_message(timeout=_QUIET_SECONDS)) or not was_quiet:
            # A connection can die without a sound; silence after a ping means that it has.
            if was_quiet := message is None:
                subscription.ping()
            elif message["type"] == "message":
                kind, _, call_id = message["data"].partition(" ")
                hear(Hint("finished" if kind == "finished" else "changed", call_id))
