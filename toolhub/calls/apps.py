from django.apps import AppConfig
from django.conf import settings


class CallsConfig(AppConfig):
    name = "toolhub.calls"

    def ready(self) -> None:
        from toolhub import logs
        from toolhub.audit.sealer import Sealer
        from toolhub.calls import sweep, transitions
        from toolhub.calls.verifier import Launcher

        sweep.other_jobs["sealer"] = sweep.Job(Sealer())
        sweep.other_jobs["verifier"] = sweep.Job(Launcher(), 1)
        if settings.LOG_FORMAT == "json":
            transitions.listeners.append(logs.note_event)
