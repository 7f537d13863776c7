"""The Celery application. Its one task takes a call's id, and believes nothing else it is sent."""

from celery import Celery
from django.conf import settings

LOCAL_QUEUE = "calls"


def build(namespace: str) -> Celery:
    """`namespace` keeps this installation's keys apart from others in the same Redis."""
    # Celery's fixup for Django would close the database's connection around each task, and put
    # the current folder first on the path, where any file could hide a module.
    app = Celery("toolhub", set_as_current=False, fixups=[])
    app.conf.update(
        accept_content=["json"],
        task_default_queue=LOCAL_QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_pool="prefork",
        worker_proc_alive_timeout=300,  # Each pool process imports the tools as it starts.
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    if not settings.REDIS_URL:
        app.conf.update(
            broker_transport="toolhub.server.memory_broker:Transport",
            broker_url="memory://localhost",
            worker_prefetch_multiplier=0,
        )
        return app
    app.conf.update(
        broker_url=settings.REDIS_URL,
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,  # A call must not wait behind a slow one while others idle.
        broker_transport_options={
            "global_keyprefix": f"{namespace}:",
            "priority_steps": [0],
            "ack_emulation": False,  # The sweep republishes; Redis need remember nothing.
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
        },
    )
    return app
