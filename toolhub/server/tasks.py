"""The message that asks for Celery's one task. `send_task` takes a millisecond to build it."""

import json
import uuid
from typing import Any

RUN_TASK = "toolhub.run"


def task_message(subject: str, queue: str) -> dict[str, Any]:
    """In version 2 of Celery's protocol, and the envelope of kombu's transports."""
    name, route = str(uuid.uuid4()), {"exchange": "", "routing_key": queue}
    return {
        "body": json.dumps([[subject], {}, {}]),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": {"lang": "py", "task": RUN_TASK, "id": name},
        "properties": {"delivery_tag": name, "delivery_info": route},
    }
