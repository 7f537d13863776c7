from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "agents.runs"

    def ready(self) -> None:
        from agents.runs import calling, erasing, sweep, verification
        from toolhub.calls.erasing import erasers
        from toolhub.calls.retention import other_erasures
        from toolhub.calls.sweep import Job, other_jobs
        from toolhub.calls.transitions import listeners
        from toolhub.calls.verification import other_checks

        listeners.append(calling.hear)
        erasers.append(erasing.erase_with)
        other_erasures.append(erasing.erase_finished_before)
        other_checks.append(verification.check_runs)
        other_jobs["sweep of runs"] = Job(sweep.sweep, thread="sweep")
        other_jobs["submitter for runs"] = Job(sweep.submit_replies, thread="hooks")
