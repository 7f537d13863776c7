from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals.models import Destination
        from approvals.notifications import outbox
        from toolhub.calls import hooks

        hooks.after_event_if_any[Destination] = outbox.after_event
        hooks.erase_copies.append(outbox.blank_messages)
