from django.apps import AppConfig


class SourcesConfig(AppConfig):
    name = "toolhub.sources"

    def ready(self) -> None:
        from toolhub.calls import catalogue
        from toolhub.sources import stored

        catalogue.follow(stored.Shelf())
