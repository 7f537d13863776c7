"""Django's handler of the REST API, which needs little of what pages do."""

import io
from typing import Any

from a2wsgi.wsgi import build_environ
from django.conf import settings
from django.core.handlers.base import BaseHandler
from django.core.handlers.wsgi import WSGIRequest
from django.db import DEFAULT_DB_ALIAS, connections

from toolhub.server.asgi_messages import Reply


class ApiHandler(BaseHandler):
    def __init__(self) -> None:
        for_pages, settings.MIDDLEWARE = settings.MIDDLEWARE, settings.API_MIDDLEWARE
        try:
            self.load_middleware()  # It can be given its list in no other way.
        finally:
            settings.MIDDLEWARE = for_pages

    def __call__(self, scope: Any, body: bytes) -> Reply:
        """Of what Django's signals do around a request, only this check applies."""
        environ: Any = build_environ(scope, io.BytesIO(body))  # type: ignore[arg-type]
        connection = connections[DEFAULT_DB_ALIAS]
        connection.close_if_unusable_or_obsolete()
        try:
            response: Any = self.get_response(WSGIRequest(environ))
        finally:
            connection.close_if_unusable_or_obsolete()
        headers = [
            (name.lower().encode(), value.encode("latin-1")) for name, value in response.items()
        ]
        return Reply(response.status_code, headers, bytearray(response.content))
