"""Django's WSGI application, which spares the REST API the middleware that only pages need."""

from typing import Any

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler


class Handlers(WSGIHandler):
    def __init__(self) -> None:
        super().__init__()
        for_pages, settings.MIDDLEWARE = settings.MIDDLEWARE, settings.API_MIDDLEWARE
        try:
            self._api = WSGIHandler()  # It can be given its middleware in no other way.
        finally:
            settings.MIDDLEWARE = for_pages

    def __call__(self, environ: Any, start_response: Any) -> Any:
        if environ["PATH_INFO"].startswith("/api/v1/"):
            return self._api(environ, start_response)
        return super().__call__(environ, start_response)
