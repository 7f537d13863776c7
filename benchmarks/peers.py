"""The cycle on DBOS or LangGraph, in this process and with their default settings.

Each line of standard input, `CLIENTS COUNT`, is answered with a line of JSON: the seconds from
approval to result of each cycle, and the seconds that they took together.
"""

import json
import os
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

from tests.rig.ledger_tools import note

CONNECTIONS = 20  # DBOS's default. LangGraph is given as many.


def dbos_cycle(url):
    from dbos import DBOS

    DBOS(config={"name": "cycle", "system_database_url": url, "log_level": "ERROR"})
    waiting = {}

    @DBOS.step()
    def change(label):
        note(label)
        return f"noted {label}"

    @DBOS.workflow()
    def reviewed(label):
        waiting.pop(label).set()
        return change(label) if DBOS.recv("decision", 600) == "approve" else None

    DBOS.launch()

    def cycle(label, is_alone):
        started = waiting[label] = threading.Event()
        handle = DBOS.start_workflow(reviewed, label)
        started.wait()
        if is_alone:
            time.sleep(0.02)  # Until it really waits, or the rest of its start would be counted.
        began = time.perf_counter()
        DBOS.send(handle.workflow_id, "approve", "decision")
        assert handle.get_result() == f"noted {label}"
        return time.perf_counter() - began

    return cycle


def langgraph_cycle(url):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool

    class State(TypedDict):
        label: str
        result: str

    def reviewed(state):
        if interrupt(state["label"]) == "approve":
            note(state["label"])
            return {"result": f"noted {state['label']}"}
        return {}

    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    saver = PostgresSaver(ConnectionPool(url, max_size=CONNECTIONS, kwargs=options, open=True))
    saver.setup()
    graph = StateGraph(State).add_node(reviewed).add_edge(START, "reviewed").compile(saver)

    def cycle(label, is_alone):
        thread = {"configurable": {"thread_id": label}}
        graph.invoke({"label": label}, thread)
        began = time.perf_counter()
        assert graph.invoke(Command(resume="approve"), thread)["result"] == f"noted {label}"
        return time.perf_counter() - began

    return cycle


def main(name, url):
    cycle = {"DBOS": dbos_cycle, "LangGraph": langgraph_cycle}[name](url)
    for line in sys.stdin:
        clients, count = map(int, line.split())
        labels = [uuid.uuid4().hex for _ in range(count)]
        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as threads:
            times = list(threads.map(cycle, labels, [clients == 1] * count))
        print(json.dumps([times, time.perf_counter() - began]), flush=True)
    os._exit(0)  # Neither's threads end by themselves.


if __name__ == "__main__":
    main(*sys.argv[1:])
