"""List the jobs that a server repeats in the background. Many servers can run each at once."""

from collections import defaultdict

from django.conf import settings

from agents.identity import keys
from agents.runs import sweep as run_sweep
from approvals.dashboard.components import repeated_forms
from approvals.figures import summing
from approvals.notifications.sending import Sender
from toolhub.audit.sealing import Sealer
from toolhub.calls import sweep
from toolhub.calls.deployment import catalogue, rollout
from toolhub.history.retention import Retention
from toolhub.server import rollbacks
from toolhub.server.edge.waiters import Waiters
from toolhub.verification.background import Launcher
from toolhub.worker import footprint
from toolhub.worker.scheduler import Job, Scheduler


def schedulers(waiters: Waiters) -> list[Scheduler]:
    """Return one scheduler for each thread that the jobs name. None has been started."""
    jobs = {
        "sweep": Job(sweep.sweep, thread="sweep"),
        "rereading": Job(waiters.reread, 2, thread="sweep"),
        "registration": Job(catalogue.stay_registered, rollout.RENEWAL_SECONDS, thread="sweep"),
        "pulse": Job(sweep.pulse, thread="sweep"),
        "sweep of runs": Job(run_sweep.sweep, thread="sweep"),
        "catalogue": Job(sweep.follow_tools, thread="hooks"),
        "submitter for runs": Job(run_sweep.submit_replies, thread="hooks"),
        "retention": Job(Retention(), 5, thread="retention"),
        "watch for rollbacks": Job(rollbacks.watch, rollbacks.SECONDS),
        "outbox": Job(Sender()),
        "summing": Job(summing.keep_up, 4),
        "deletion of sent forms": Job(repeated_forms.delete_expired, 10),
        "note of keys used": Job(keys.save_uses),
        "sealer": Job(Sealer()),
        "return of free memory": Job(footprint.return_free_memory, 10),
        "verifier": Job(Launcher(), 1),
    }
    if settings.SLACK_BOT_TOKEN:
        from approvals.slack.listener import Listener

        jobs["connection to Slack"] = Job(Listener(), thread="slack")
    threads: dict[str, dict[str, Job]] = defaultdict(dict)
    for name, job in jobs.items():
        threads[job.thread][name] = job
    return [Scheduler(some) for some in threads.values()]


WORKER_JOBS = {"watch for rollbacks": Job(rollbacks.watch_and_witness, rollbacks.SECONDS)}
"""What a worker repeats besides its own work, when it is not inside a server."""
