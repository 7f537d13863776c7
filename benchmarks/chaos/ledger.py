"""What the tools really did: a file of JSON lines, of which Toolhub knows nothing."""

import json
import os
import time
from collections import defaultdict
from pathlib import Path


def note(what, **facts):
    """One write to a file in append mode, so a killed process leaves a whole line or none."""
    where = {"pid": os.getpid(), "session": os.getsid(0), "at": time.monotonic()}
    with Path(os.environ["SCRATCH"], "ledger").open("ab", buffering=0) as ledger:
        ledger.write(json.dumps({"what": what, **where, **facts}).encode() + b"\n")


class Ledger:
    def __init__(self, folder):
        self.loaded = set()
        """The processes that have imported the tools."""
        self.runs = defaultdict(list)
        """By label, each run's first line, with its `ending` if it came to one."""
        self.last_run_of = {}
        self._path, self._read = folder / "ledger", 0

    def catch_up(self):
        with self._path.open("rb") as file:
            file.seek(self._read)
            text = file.read()
        *lines, unfinished = text.split(b"\n")
        self._read += len(text) - len(unfinished)
        for line in map(json.loads, lines):
            if line["what"] == "loaded":
                self.loaded.add(line["pid"])
            elif line["what"] == "began":
                self.last_run_of[line["pid"]] = run = {**line, "ending": None}
                self.runs[run["label"]].append(run)
            else:
                self.last_run_of[line["pid"]]["ending"] = line["what"]
        return self

    def is_in_a_run(self, pid):
        return pid in self.last_run_of and not self.last_run_of[pid]["ending"]
