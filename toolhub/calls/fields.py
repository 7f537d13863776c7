"""A column of JSON that keeps its text."""

import json
from typing import TYPE_CHECKING, Any

from django.db import models

from toolhub.tools import jsontext

if TYPE_CHECKING:
    _Base = models.Field[Any, Any]
else:
    _Base = models.Field


class JSONText(_Base):
    """Unlike jsonb, it keeps the order of keys, which is the order of a schema's fields."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str:
        return jsontext.dumps(value)

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)
