"""Connect the stored tools to the catalogue, and their standard error to erasure."""

from django.apps import AppConfig


class SourcesConfig(AppConfig):
    name = "toolhub.sources"

    def ready(self) -> None:
        from toolhub.calls import hooks
        from toolhub.calls.deployment import catalogue
        from toolhub.sources import actions, stored_tools

        catalogue.set_stored_tools(stored_tools.cache)
        hooks.erase_copies.append(actions.erase_stderr)
