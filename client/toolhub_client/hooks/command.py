"""Define `toolhub-client hook` and its subcommands."""

import argparse
import gc
import os
import sys
from pathlib import Path

from toolhub_client.hooks.programs import PROGRAMS

DEFAULT_WAIT_SECONDS = 35
"""A hook that was set up by hand must end within Gemini CLI's default timeout of 60 s."""
INSTALLED_WAIT_SECONDS = 600
LONGEST_WAIT_SECONDS = 24 * 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    install = commands.add_parser("install", help="add the hooks to a program's settings")
    uninstall = commands.add_parser("uninstall", help="remove them again")
    for command in install, uninstall:
        command.set_defaults(run=_edit_settings, installs=command is install)
        command.add_argument("program", choices=PROGRAMS, type=str.lower)
        command.add_argument(
            "--settings", type=Path, metavar="FILE", help="the file to change (default: the user's)"
        )
    _add_hook_options(install, INSTALLED_WAIT_SECONDS)
    for name, program in PROGRAMS.items():
        hook = commands.add_parser(name, help=f"answer one event from {program.title}")
        hook.set_defaults(run=_answer, program=name)
        hook.add_argument(
            "--project", type=Path, metavar="FOLDER", help="default: the one that the program names"
        )
        _add_hook_options(hook, DEFAULT_WAIT_SECONDS)


def _add_hook_options(parser: argparse.ArgumentParser, wait: int) -> None:
    parser.add_argument(
        "--max-wait",
        type=_seconds,
        default=wait,
        metavar="SECONDS",
        help=f"how long an action waits for a reviewer before it is blocked (default: {wait})",
    )
    parser.add_argument(
        "--record-output",
        action="store_true",
        help="send Toolhub each action's output, including the content of files that are read",
    )


def _answer(options: argparse.Namespace) -> None:
    # Collecting garbage, and tidying up at exit, would take a quarter of this short process's time.
    gc.disable()
    from toolhub_client.hooks.events import handle

    program, wait = PROGRAMS[options.program], options.max_wait
    os._exit(handle(program, options.project, max_wait=wait, record_output=options.record_output))


def _edit_settings(options: argparse.Namespace) -> None:
    from toolhub_client.hooks.installation import SettingsError, install, uninstall

    program = PROGRAMS[options.program]
    path = options.settings or program.settings_file()
    try:
        if options.installs:
            steps = install(
                program, path, max_wait=options.max_wait, record_output=options.record_output
            )
            print(f"Toolhub's hooks are in {path}. Still to do:", *steps, sep="\n- ")
        elif uninstall(program, path):
            print(f"Removed Toolhub's hooks from {path}.")
        else:
            print(f"{path} has no Toolhub hooks.")
    except SettingsError as error:
        sys.exit(f"toolhub-client: {error}")


def _seconds(text: str) -> int:
    if not text.isdecimal() or int(text) > LONGEST_WAIT_SECONDS:
        raise argparse.ArgumentTypeError(f"give a whole number from 0 to {LONGEST_WAIT_SECONDS}")
    return int(text)
