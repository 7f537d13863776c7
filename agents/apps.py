from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "agents"

    def ready(self) -> None:
        from agents import keys
        from toolhub.calls import sweep

        sweep.other_jobs["note of keys used"] = sweep.Job(keys.save_uses)
