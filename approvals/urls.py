from django.contrib.auth.views import LogoutView
from django.urls import path

from approvals.dashboard import (
    brakes,
    bulk,
    edit,
    grants,
    history,
    inbox,
    live,
    notifications,
    policy,
    previews,
    signing_in,
)

urlpatterns = [
    path("", inbox.queue, name="queue"),
    path("calls/<uuid:call_id>", inbox.call_page, name="call"),
    path("calls/<uuid:call_id>/edit", edit.page, name="edit"),
    path("calls/bulk", bulk.page, name="bulk"),
    path("calls/<uuid:call_id>/cancel", inbox.cancel, name="cancel"),
    path("calls/<uuid:call_id>/result", inbox.whole_result, name="result"),
    path(
        "calls/<uuid:call_id>/previews/<int:question>/<int:option>",
        previews.preview,
        name="preview",
    ),
    path("history", history.history, name="history"),
    path("policy", policy.page, name="policy"),
    path("policy/versions/<int:number>", policy.version, name="policy-version"),
    path("grants", grants.page, name="grants"),
    path("grants/<int:grant_id>/revoke", grants.revoke, name="grant-revoke"),
    path("brakes", brakes.page, name="brakes"),
    path("stuck", brakes.stuck, name="stuck"),
    path("notifications", notifications.page, name="notifications"),
    path(
        "notifications/<uuid:destination_id>/test",
        notifications.send_test,
        name="notifications-test",
    ),
    path(
        "notifications/<uuid:destination_id>/remove",
        notifications.remove,
        name="notifications-remove",
    ),
    path("login", signing_in.SignIn.as_view(), name="login"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("live/count", live.count, name="live-count"),
    path("live/queue", live.queue, name="live-queue"),
    path("live/calls/<uuid:call_id>", live.call, name="live-call"),
    path("live/calls/<uuid:call_id>/batch", live.batch, name="live-batch"),
    path("live/calls/<uuid:call_id>/status", live.status, name="live-status"),
]
