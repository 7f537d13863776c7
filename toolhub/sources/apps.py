from django.apps import AppConfig


class SourcesConfig(AppConfig):
    name = "toolhub.sources"

    def ready(self) -> None:
        from toolhub.calls import catalogue, erasing
        from toolhub.sources import stored
        from toolhub.sources.mcp import actions

        catalogue.follow(stored.Shelf())
        erasing.erasers.append(actions.forget_talk)
