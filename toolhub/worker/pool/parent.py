"""Run the Celery worker's parent process. It forks the pool, so it never uses the database."""

import dataclasses
import gc
import json
import os
import select
import signal
import socket
import threading
import time
from typing import Any

import billiard
from celery import bootsteps, signals
from django.conf import settings

from toolhub.broker import kombu_internals
from toolhub.broker.wakeups import RUN_TASK, task_message
from toolhub.celery import LOCAL_QUEUE, build
from toolhub.worker import children, footprint
from toolhub.worker.children import POOL_VARIABLE, kill_pool
from toolhub.worker.pool import celery_internals
from toolhub.worker.pool.handle import Plan
from toolhub.worker.pool.process import PoolProcess
from toolhub.worker.pool.scaling import Scaler, end_orphans
from toolhub.worker.pool.watchdog import Watchdog


def main(plan_text: str) -> None:
    plan = Plan(**json.loads(plan_text))
    watchdog = Watchdog(plan.reports_fd)
    plan = dataclasses.replace(plan, watchdog_fd=watchdog.start())
    # On macOS the default is `spawn`, whose processes would inherit none of what is set up here.
    billiard.set_start_method("fork", force=True)
    children.adopt_orphans()
    app = build(plan.namespace)
    if settings.REDIS_URL:
        kombu_internals.skip_unreadable_messages()
    process = PoolProcess(plan)
    orders = Orders(plan)

    @app.task(name=RUN_TASK, shared=False)
    def run(call_id: Any = None) -> None:
        process.run(call_id)

    class TakeOrders(bootsteps.StartStopStep):
        def register_with_event_loop(self, consumer: Any, hub: Any) -> None:
            hub.add_reader(orders.socket.fileno(), orders.read, consumer)

    class Scale(bootsteps.StartStopStep):
        def register_with_event_loop(self, consumer: Any, hub: Any) -> None:
            scaler = Scaler(consumer.pool, plan.min_processes, plan.concurrency)
            signals.task_received.connect(scaler.grow, weak=False)
            hub.call_repeatedly(min(1, settings.SPARE_PROCESS_SECONDS), scaler.shrink)

    app.steps["consumer"].add(TakeOrders)
    if plan.min_processes < plan.concurrency:
        app.steps["consumer"].add(Scale)
    signals.worker_process_init.connect(process.start, weak=False)
    signals.worker_process_shutdown.connect(process.retire, weak=False)
    signals.worker_before_create_process.connect(end_orphans, weak=False)
    threading.Thread(target=orders.stop_on_hang_up, name="lifeline", daemon=True).start()
    worker = celery_internals.quiet_worker(
        app,
        hostname=plan.name,
        concurrency=plan.min_processes,
        queues=[LOCAL_QUEUE, *plan.queues],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    footprint.load_what_forks_need()
    gc.freeze()  # The collector then leaves what is loaded alone, and the forks go on sharing it.
    gc.enable()
    worker.start()
    children.end_children()


class Orders:
    """Reads the supervisor's orders: to run a call (when embedded), or to read other queues."""

    def __init__(self, plan: Plan) -> None:
        self.socket = socket.socket(fileno=plan.orders_fd)
        self.socket.set_inheritable(False)
        self._queues = set(plan.queues)
        self._unread = b""

    def read(self, consumer: Any) -> None:
        received = self.socket.recv(65536)
        if not received:
            consumer.hub.remove_reader(self.socket.fileno())
        *lines, self._unread = (self._unread + received).split(b"\n")
        for line in lines:
            order, value = json.loads(line)
            if order == "run":
                kombu_internals.deliver(task_message(value, LOCAL_QUEUE), LOCAL_QUEUE)
            else:
                self._listen_to(set(value), consumer)

    def stop_on_hang_up(self) -> None:
        """Drain and end when the supervisor asks or dies, even while Redis is away."""
        hang_up = select.poll()
        hang_up.register(self.socket, select.POLLHUP)
        while not hang_up.poll(1000):
            pass  # On macOS one long wait can miss a hang-up that follows an order.
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(settings.DRAIN_SECONDS)
        kill_pool(os.getpid(), os.environ[POOL_VARIABLE])

    def _listen_to(self, queues: set[str], consumer: Any) -> None:
        for queue in queues - self._queues:
            consumer.add_task_queue(queue)
        for queue in self._queues - queues:
            consumer.cancel_task_queue(queue)
        self._queues = queues
