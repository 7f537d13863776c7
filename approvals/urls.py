from django.contrib.auth.views import LogoutView
from django.urls import path

from approvals.dashboard import history, inbox, live, previews, signing_in

urlpatterns = [
    path("", inbox.queue, name="queue"),
    path("calls/<uuid:call_id>", inbox.call_page, name="call"),
    path("calls/<uuid:call_id>/cancel", inbox.cancel, name="cancel"),
    path("calls/<uuid:call_id>/result", inbox.whole_result, name="result"),
    path(
        "calls/<uuid:call_id>/previews/<int:question>/<int:option>",
        previews.preview,
        name="preview",
    ),
    path("history", history.history, name="history"),
    path("login", signing_in.SignIn.as_view(), name="login"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("live/count", live.count, name="live-count"),
    path("live/queue", live.queue, name="live-queue"),
    path("live/calls/<uuid:call_id>", live.call, name="live-call"),
    path("live/calls/<uuid:call_id>/batch", live.batch, name="live-batch"),
    path("live/calls/<uuid:call_id>/status", live.status, name="live-status"),
]
