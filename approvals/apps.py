from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals.dashboard import signing_in
        from approvals.figures import summing
        from approvals.notifications import outbox, sending
        from toolhub.calls import sweep, transitions

        signing_in.keep_a_record()
        transitions.listeners.append(outbox.hear)
        sweep.other_jobs["outbox"] = sweep.Job(sending.Sender())
        sweep.other_jobs["summing"] = sweep.Job(summing.sum_up, 4)
