from django.apps import AppConfig


class CallsConfig(AppConfig):
    name = "toolhub.calls"

    def ready(self) -> None:
        from toolhub.audit.sealer import Sealer
        from toolhub.calls import sweep
        from toolhub.calls.verifier import Launcher

        sweep.other_jobs["sealer"] = Sealer()
        sweep.other_jobs["verifier"] = Launcher()
