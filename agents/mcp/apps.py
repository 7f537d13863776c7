from django.apps import AppConfig


class McpConfig(AppConfig):
    name = "agents.mcp"

    def ready(self) -> None:
        from agents.mcp import resends
        from toolhub.calls import erasing

        erasing.erasers.append(resends.forget)
