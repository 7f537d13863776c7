"""Run the checks of `toolhub doctor` in order, and skip those that a failure rules out."""

from collections.abc import Callable, Iterator

from django.db import DatabaseError, InterfaceError, connection

from toolhub.calls.deployment.installation import NotReady
from toolhub.ops.doctor import database, machine, notifications, people
from toolhub.ops.doctor.findings import Finding, Findings, failure

Checks = dict[str, Callable[[], Findings]]

_OF_THE_MACHINE: Checks = {
    "settings": machine.variables,
    "files": machine.files,
    "disk": machine.disk,
    "tools": machine.tools,
    "redis": machine.broker,
    "address": machine.address,
}
# If one of these fails, nothing after it can be checked.
_PREREQUISITES: Checks = {
    "database": database.database,
    "migrations": database.migrations,
    "secret key": database.secret_key,
}
_OF_THE_INSTALLATION: Checks = {
    "signing key": database.signing_key,
    "sealing": database.seals,
    "clocks": database.clocks,
    "workers": database.workers,
    "definitions": database.definitions,
    "sources": database.sources,
    "calls": database.calls,
    "policy": database.policy,
    "reviewers": people.reviewers,
    "teams": people.teams,
    "sign-on": people.sign_on,
    "factors": people.second_factors,
    "notifications": notifications.deliveries,
    "slack": notifications.slack,
    "scim": people.provisioning,
}


def examine() -> Iterator[tuple[str, Finding]]:
    """Yield each subject with each of its faults, or else with one finding that all is well."""
    obstacle = ""
    for subject, check in (_OF_THE_MACHINE | _PREREQUISITES | _OF_THE_INSTALLATION).items():
        found = [Finding("skip", f"See {obstacle}.")] if obstacle else _findings_of(check)
        for finding in [one for one in found if one.level != "ok"] or found:
            yield subject, finding
            if subject in _PREREQUISITES and finding.level == "FAIL":
                obstacle = subject


def _findings_of(check: Callable[[], Findings]) -> list[Finding]:
    try:
        return list(check())
    except NotReady as error:
        return [Finding("FAIL", str(error))]
    except (DatabaseError, InterfaceError) as error:
        remedy = "Start it, or mend TOOLHUB_DATABASE_URL."
        if connection.vendor == "sqlite":
            remedy = "Check who owns the file. If it is damaged, restore a backup."
        cause = str(error).partition("\n")[0].rstrip(".")
        return [failure(f"The database cannot be used: {cause}.", remedy)]
    except OSError as error:
        return [failure(f"{error}.", "Run this as the account that runs Toolhub.")]
