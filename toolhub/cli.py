"""The `toolhub` command. It readies the environment, then hands over to Django's commands."""

import argparse
import atexit
import gc
import importlib.util
import io
import os
import sys
from pathlib import Path

from dotenv import dotenv_values

from toolhub import __version__

USAGE = """\
usage: toolhub [--env-file FILE] COMMAND ...

  serve     Serve the API and the dashboard; with no Redis set, run the tools too.
  worker    Run tools, taking calls from Redis.
  agent     Add and manage agents and their keys.
  user      Add and manage people: reviewers, auditors and admins.
  policy    Apply, export, test, backtest and suggest rules.
  grant     List and revoke grants.
  tool      List, disable and enable tools, or give one a preview.
  source    Import MCP servers and OpenAPI documents, and accept their tools.
  pause     Start no call until `toolhub resume`.
  audit     Verify, export and erase the record.
  migrate   Create or upgrade the database.
  doctor    Check this deployment, and name each remedy.
  backup    Write the whole installation to one file.
  restore   Restore a backup, or move to another database.

`toolhub COMMAND --help` says more.
"""


def main() -> None:
    _use_utf8()
    try:
        try:
            _dispatch()
        finally:
            print(end="", flush=True)
    except BrokenPipeError:  # A reader such as `head` has had enough.
        if {"serve", "worker"} & set(sys.argv):  # These have other pipes, which should not break.
            raise
        # Or Python would try to write the rest again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _dispatch() -> None:
    parser = argparse.ArgumentParser(prog="toolhub", add_help=False, allow_abbrev=False)
    parser.add_argument("--env-file", action="append", default=[], type=Path)
    options, arguments = parser.parse_known_args()
    if arguments in ([], ["-h"], ["--help"], ["help"]):
        return print(USAGE, end="")
    if arguments in (["--version"], ["version"]):
        return print(__version__)
    if arguments[:2] == ["audit", "verify-receipt"]:  # Loading the settings would create a home.
        from toolhub.audit import verify_receipt

        return verify_receipt.main(arguments[2:])
    if arguments[:2] in (["policy", "test"], ["policy", "schema"]):
        from approvals import policy_tests

        return policy_tests.main(arguments[1:])
    for path in options.env_file:
        _add_to_environment(path)
    _check_for_name_clash()
    return _run(arguments)


def _use_utf8() -> None:
    """Keep the locale from deciding which text Toolhub and its tools can read and write."""
    if sys.getfilesystemencoding() == "ascii":
        # Python chooses the encoding of variables, arguments and file names only as it starts.
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What is saved, such as a policy, is read back as UTF-8. A terminal has its own encoding.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _add_to_environment(path: Path) -> None:
    """Set the variables in a file, except those that are already set."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            values = dotenv_values(stream=file, interpolate=False)
        for name, value in values.items():
            if value is None:
                sys.exit(f"{path}: expected NAME=VALUE, but {name} has no value.")
            os.environ.setdefault(name, value)
    except OSError as error:
        sys.exit(f"{path} cannot be read: {error.strerror}.")
    except UnicodeEncodeError:
        sys.exit(f"{path}: {name} cannot be set in this locale's encoding. Set PYTHONUTF8=1.")
    except ValueError:
        sys.exit(f"{path} is not UTF-8 text. Save it as UTF-8.")


def _check_for_name_clash() -> None:
    spec = importlib.util.find_spec("agents")
    folder = Path(spec.origin).parent if spec and spec.origin else None
    if not folder or not (folder / "identity").exists() or (folder / "run.py").exists():
        sys.exit(
            "The `agents` package here is not Toolhub's own. openai-agents installs one of the "
            "same name, and each overwrites the other: give Toolhub an environment of its own."
        )


def _run(arguments: list[str]) -> None:
    # Otherwise a short command spends much of its time in collections that walk the loaded modules.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)

    from django.conf import settings
    from django.core.management import execute_from_command_line

    from toolhub import environment

    environment.creates_home = arguments[0] not in ("doctor", "backup", "restore")
    os.environ["DJANGO_SETTINGS_MODULE"] = "toolhub.settings"
    try:
        settings.HOME  # noqa: B018 - loads the settings
    except environment.BadSetting as error:
        sys.exit(str(error))
    execute_from_command_line(["toolhub", *arguments])
