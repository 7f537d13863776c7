import argparse
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from django.db import DatabaseError
from django.http import QueryDict
from tqdm import tqdm

from toolhub import command
from toolhub.audit import keys, operations, saved_files, verify_receipt
from toolhub.audit.actors import operator
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls.models import Call
from toolhub.display import counted
from toolhub.history import erasure, exports, retention
from toolhub.history.filters import HELP, FilterForm, Filters
from toolhub.server import rollbacks
from toolhub.verification import record as verification

MOST_DAYS = 36500


class Command(command.Command):
    help = "Verify the record, and look after its checkpoints and its key."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = self.add_actions(
            parser,
            verify="Check the whole record. Exits 1 and names the first break.",
            checkpoint="Seal what waits, and print a checkpoint to keep elsewhere.",
            export="Print the events, oldest first, as CSV or JSON Lines.",
            erase="Delete what old calls held, or one call. Their events stay.",
            public_key="Print the key that checks receipts.",
            verify_receipt=verify_receipt.HELP,  # `toolhub.cli` runs it, before there are settings.
            rotate_key="Sign with a new key from now on.",
            accept_loss="Go on sealing after an older copy of the database was restored.",
        )
        _add_erase_arguments(actions["erase"])
        _add_export_arguments(actions["export"])
        actions["verify"].add_argument(
            "--checkpoint",
            action="append",
            default=[],
            type=Path,
            metavar="FILE",
            help="one that was kept elsewhere, which the record must still hold",
        )
        actions["rotate_key"].add_argument(
            "--lost",
            action="store_true",
            help="the old key is gone, so it cannot vouch for the new",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            super().handle(*args, **options)
        except BrokenRecord as error:
            raise CommandError(f"The record is broken: {error}.") from None
        except saved_files.BadFile as error:
            raise CommandError(str(error)) from None

    def run_verify(self, checkpoint: list[Path], **_: Any) -> None:
        kept = [saved_files.read_checkpoint(path) for path in checkpoint]
        with tqdm(
            unit=" events", unit_scale=True, leave=False, disable=None, file=sys.stderr
        ) as bar:

            def show(done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            findings = verification.examine(kept, show)
        try:
            verification.note(findings, actor=operator())
        except DatabaseError as error:
            self.say(f"This verification could not be put on the record: {error}")
        if findings.first_break:
            if named := re.match(r"(call|run):([0-9a-f-]{36})", findings.first_break):
                self.say(f"Its page is {settings.PUBLIC_URL or ''}/{named[1]}s/{named[2]}")
            raise BrokenRecord(findings.first_break)
        self.stdout.write(
            f"The record is intact: {findings.events:,} events, of which {findings.sealed:,} are "
            f"sealed, as of checkpoint {findings.checkpoints}."
            if findings.checkpoints
            else f"The record is intact: {findings.events:,} events, none of them sealed yet."
        )

    def run_checkpoint(self, **_: Any) -> None:
        self.stdout.write(saved_files.checkpoint_text(operations.fresh_checkpoint()))

    def run_export(self, calls: bool, **options: Any) -> None:
        subject: exports.Subject = "calls" if calls else "events"
        _print_all(exports.export(subject, _filters(options), options["format"], actor=operator()))

    def run_erase(self, older_than: int | None, call: UUID | None, dry_run: bool, **_: Any) -> None:
        verb = "Would erase" if dry_run else "Erased"
        if call:
            if erasure.erase_call(call, actor=operator(), dry_run=True):
                for warning in erasure.warnings_for(Call.objects.get(id=call)):
                    self.say(warning)
            is_new = erasure.erase_call(call, actor=operator(), dry_run=dry_run)
            self.stdout.write(
                f"{verb} call {call}." if is_new else f"Call {call} had been erased already."
            )
            return
        moment = retention.cutoff(older_than or 0)
        count = retention.ended_before(moment).count()
        if not dry_run:
            with tqdm(total=count, unit=" calls", disable=None, leave=False) as bar:
                count = 0
                for erased in retention.erase_before(moment, actor=operator()):
                    count += erased
                    bar.update(erased)
        self.stdout.write(
            f"{verb} {counted(count, 'call')} that ended before {moment:%Y-%m-%d %H:%M} UTC."
        )

    def run_public_key(self, **_: Any) -> None:
        self.stdout.write(operations.public_key())

    def run_rotate_key(self, lost: bool, **_: Any) -> None:
        def deliver(secret: str) -> None:
            self.stdout.write(secret)
            self.stdout.flush()

        try:
            new_key = operations.rotate_key(actor=operator(), deliver=deliver, is_lost=lost)
        except OSError as error:
            raise CommandError(f"The new key cannot be kept: {error}.") from None
        self.say(f"The public key is now {new_key}.")
        self.say(
            "Set TOOLHUB_SIGNING_KEY to the secret printed above, which is shown once, and restart "
            "each server. Until then calls go on, and their events wait to be sealed."
            if keys.is_supplied()
            else "Its secret is signing.key in TOOLHUB_HOME: add that file to your backups."
        )

    def run_accept_loss(self, **_: Any) -> None:
        rollbacks.accept(actor=operator())
        self.say("Sealing goes on from the record as it is now. Keep a new checkpoint.")


def _add_export_arguments(parser: CommandParser) -> None:
    formats = list(exports.CONTENT_TYPES)
    parser.add_argument("--format", type=str.lower, choices=formats, default="jsonl")
    parser.add_argument("--calls", action="store_true", help="A row for each call, not each event.")
    for name, text in HELP.items():
        parser.add_argument(f"--{name}", action="append", default=[], help=text)


def _filters(options: dict[str, Any]) -> Filters:
    query = QueryDict(mutable=True)
    for name in HELP:
        if len(options[name]) > 1 and name != "status":
            raise CommandError(f"--{name} can be given only once.")
        query.setlist(name, options[name] or [""])
    form = FilterForm(query)
    for name, why in form.faults.items():
        raise CommandError(f"--{name} cannot be used: {why}.")
    return form.filters


def _print_all(chunks: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # Or Python would try to write the rest again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise CommandError(f"The export is incomplete: {error.strerror}.") from None


def _add_erase_arguments(parser: CommandParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--older-than", type=_days, metavar="DAYS", help="since the call ended")
    which.add_argument("--call", type=_call_id, metavar="ID")
    parser.add_argument("--dry-run", action="store_true", help="count, and change nothing")


def _days(text: str) -> int:
    number = text.strip().lower().removesuffix("days").removesuffix("day").removesuffix("d").strip()
    if not (number.isdecimal() and int(number) <= MOST_DAYS):
        raise argparse.ArgumentTypeError(f"give a whole number of days, such as 90: not {text!r}")
    return int(number)


def _call_id(text: str) -> UUID:
    try:
        return UUID(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a call's id") from None
