"""Follow a page of the manual as its reader would, in a real shell and a real browser.

| On the page | The reader |
|---|---|
| An `sh` block | Runs it, and every command must succeed |
| A `text` block | Compares it with what the last `sh` block printed. `…` matches anything |
| Another block, after "Save ... as `NAME`" | Saves it under that name |
| `<!-- not run: why -->` | Skips the next block |
| `<!-- setup ... -->` | Runs commands that bring about the situation that the page describes |
| `<!-- browser ... -->` | Takes one step a line: `open`, `fill`, `press`, `see` or `picture` |

With `PICTURES=1` set, each `picture FILE [SELECTOR]` retakes that file in docs/images.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from playwright.sync_api import expect

from tests.rig import forked_commands
from tests.rig.services import free_port, need
from tests.rig.stack import ROOT
from tests.rig.waiting import until

DOCS = ROOT / "docs"

_PART = re.compile(r"^```(\w+)\n(.*?)^```|^<!-- (setup|browser|not run)\b(.*?)-->", re.S | re.M)
_FILE_NAME = re.compile(r"[Ss]ave\b[^`]* as\s`([^`]+)`")
_COMMAND = """#!/bin/sh
case " $* " in
    *" serve "*) exec {usual} "$@" --port {port};;
    *" worker "*) exec {usual} "$@";;
    *) exec {forked} "$@";;
esac
"""


class Reader:
    """One terminal, whose home is `folder`, and one browser tab.

    The pages' ports are replaced with free ones, and so is each text in `replacements`.
    """

    def __init__(self, folder, tab=None, replacements=()):
        for program in "curl", "jq":
            need(program)
        port = free_port()
        self._folder, self._tab, self._url = folder, tab, f"http://127.0.0.1:{port}"
        self._replacements = {**dict(replacements), r"\b8000\b": port, r"\b9000\b": free_port()}
        command = folder / "bin/toolhub"
        command.parent.mkdir()
        path = [command.parent, Path(sys.executable).parent, os.environ["PATH"]]
        env = {
            "HOME": str(folder),
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT}/client",
            "PYTHONUTF8": "1",
            "TOOLHUB_LEASE_SECONDS": "8",  # One guide waits for a lease to run out.
        }
        usual, forked = map(shlex.join, [forked_commands.COMMAND, forked_commands.for_a_shell(env)])
        command.write_text(_COMMAND.format(port=port, usual=usual, forked=forked))
        command.chmod(0o755)
        self._shell = psutil.Popen(["bash"], stdin=subprocess.PIPE, text=True, cwd=folder, env=env)
        self._started = set()
        self.run("set -o pipefail")

    def close(self):
        for process in {self._shell, *self._started, *self._shell.children(recursive=True)}:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._shell.communicate()

    def follow(self, page):
        text = page.read_text()
        for pattern, value in self._replacements.items():
            text = re.sub(pattern, str(value), text)
        printed, previous, position = "", None, 0
        for part in _PART.finditer(text):
            kind, body = part[1] or part[3], part[2] or part[4]
            if previous == "not run":
                pass
            elif kind in ("sh", "setup"):
                printed = self.run(body)
            elif kind == "text":
                shown = ".*".join(map(re.escape, " ".join(body.split()).split("…")))
                assert re.fullmatch(shown, " ".join(printed.split())), f"{body}\nIt was:\n{printed}"
            elif kind == "browser":
                for step in self.run(f"cat <<END\n{body.strip()}\nEND").splitlines():
                    self._browse(*step.split(" ", 1))
            elif name := _FILE_NAME.search(text, position, part.start()):
                Path(self.run("pwd").strip(), name[1]).write_text(body)
            previous, position = kind, part.end()

    def run(self, commands):
        """Run these commands in the terminal, and return what they printed."""
        names = "script", "output", "failed", "done"
        script, output, failed, done = (self._folder / f".{name}" for name in names)
        script.write_text(f"trap 'touch \"{failed}\"' ERR\n{commands}\n")
        for old in failed, done:
            old.unlink(missing_ok=True)
        line = f'. "{script}" < /dev/null > "{output}" 2>&1; touch "{done}"'
        print(line, file=self._shell.stdin, flush=True)
        until(done.exists, 180)
        # Remembered, so that a process is still found after its parent has been killed.
        self._started.update(self._shell.children(recursive=True))
        assert not failed.exists(), f"{commands}\nIt failed:\n{output.read_text()}"
        return output.read_text()

    def _browse(self, action, subject):
        tab = self._tab
        match action:
            case "open":
                # The old page may reload itself, as after a restore, which would abort `goto`.
                self._tab = tab.context.new_page()
                tab.close()
                self._tab.goto(self._url + subject)
            case "fill":
                label, value = subject.split(" = ")
                tab.get_by_label(label).fill(value)
            case "press":
                with tab.expect_navigation():
                    tab.get_by_role("button", name=subject, exact=True).click()
            case "see":
                expect(tab.get_by_text(subject).first).to_be_visible()
            case "picture":
                name, _, selector = subject.partition(" ")
                if os.environ.get("PICTURES"):
                    tab.wait_for_timeout(1500)  # A new page's buttons are faded for a moment.
                    shown = tab.locator(selector) if selector else tab
                    shown.screenshot(path=DOCS / "images" / name)
            case _:
                raise ValueError(f"There is no browser step called {action}.")
