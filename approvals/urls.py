"""Map the dashboard's addresses to its views, in the order of the menu."""

from django.contrib.auth.views import LogoutView
from django.urls import path

from approvals.dashboard import grants, notifications, pause, policy, record, runs, workers
from approvals.dashboard.accounts import agents, own_account, own_factors, people
from approvals.dashboard.call import questions
from approvals.dashboard.edit import page as edit_page
from approvals.dashboard.history import calls as history_calls
from approvals.dashboard.history import events, exports
from approvals.dashboard.overview import pages as overview_pages
from approvals.dashboard.queue import bulk, polling, unknown_page
from approvals.dashboard.queue import page as queue_page
from approvals.dashboard.sign_in import first_step, proof, sign_on
from approvals.dashboard.tools import http_pages, source_pages, try_page
from approvals.dashboard.tools import pages as tool_pages
from approvals.figures.metrics_view import MetricsView

urlpatterns = [
    # The queue and its calls
    path("", queue_page.queue, name="queue"),
    path("calls/bulk", bulk.page, name="bulk"),
    path("calls/<uuid:call_id>", queue_page.call_detail, name="call"),
    path("calls/<uuid:call_id>/edit", edit_page.page, name="edit"),
    path("calls/<uuid:call_id>/cancel", queue_page.cancel, name="cancel"),
    path("calls/<uuid:call_id>/settle", unknown_page.settle, name="settle"),
    path("calls/<uuid:call_id>/erase", queue_page.erase, name="erase"),
    path("calls/<uuid:call_id>/result", queue_page.whole_result, name="result"),
    path(
        "calls/<uuid:call_id>/previews/<int:question>/<int:option>",
        questions.option_preview,
        name="preview",
    ),
    path("calls/<uuid:call_id>/opened", queue_page.opened, name="opened"),
    path("live/banners", polling.banners, name="live-banners"),
    path("live/count", polling.count, name="live-count"),
    path("live/queue", polling.queue, name="live-queue"),
    path("live/calls/<uuid:call_id>", polling.call, name="live-call"),
    path("live/calls/<uuid:call_id>/batch", polling.batch, name="live-batch"),
    path("live/calls/<uuid:call_id>/status", polling.status, name="live-status"),
    # The bar
    path("history", history_calls.history, name="history"),
    path("history/export", exports.export, {"page": "history"}, name="history-export"),
    path("overview", overview_pages.overview, name="overview"),
    # Oversee
    path("unknown", unknown_page.page, name="unknown"),
    path("runs", runs.runs, name="runs"),
    path("runs/<uuid:run_id>", runs.run, name="run"),
    path("runs/<uuid:run_id>/cancel", runs.cancel, name="run-cancel"),
    path("quality", overview_pages.quality, name="quality"),
    path("events", events.page, name="events"),
    path("events/export", exports.export, {"page": "events"}, name="events-export"),
    path("record", record.page, name="record"),
    path("record/verify", record.verify, name="record-verify"),
    path("record/checkpoint", record.checkpoint, name="record-checkpoint"),
    path("record/public-key", record.public_key, name="record-public-key"),
    path("live/record", record.progress, name="live-record"),
    path("calls/<uuid:call_id>/receipt", record.receipt, name="receipt"),
    # Govern
    path("policy", policy.page, name="policy"),
    path("policy/versions/<int:number>", policy.version, name="policy-version"),
    path("grants", grants.page, name="grants"),
    path("grants/<int:grant_id>/revoke", grants.revoke, name="grant-revoke"),
    path("brakes", pause.page, name="pause"),
    path("stuck", pause.stuck, name="stuck"),
    # Connect
    path("tools", tool_pages.catalogue_page, name="tools"),
    path("tools/<str:name>", tool_pages.tool_page, name="tool"),
    path("tools/<str:name>/versions/<slug:digest>", tool_pages.version_page, name="tool-version"),
    path("tools/<str:name>/try", try_page.page, name="tool-try"),
    path("sources", source_pages.sources, name="sources"),
    path("sources/<slug:name>/accept", source_pages.accept, name="source-accept"),
    path("sources/<slug:name>/connect", source_pages.connect, name="source-connect"),
    path("sources/<slug:name>/callback/<slug:issuer>", source_pages.callback),
    path("sources/<slug:name>/disconnect", source_pages.disconnect, name="source-disconnect"),
    path("http-tools", http_pages.page, name="http-tools"),
    path("http-tools/<str:name>", http_pages.edit, name="http-tool"),
    path("http-tools/<str:name>/remove", http_pages.remove, name="http-tool-remove"),
    path("agents", agents.list_page, name="agents"),
    path("agents/<str:name>", agents.agent_page, name="agent"),
    # Manage
    path("people", people.list_page, name="people"),
    path("people/<str:name>", people.person_page, name="person"),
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
    path("workers", workers.page, name="workers"),
    path("account", own_account.page, name="account"),
    path("account/factors", own_factors.page, name="factors"),
    path("account/slack", own_account.slack_page, name="slack-link"),
    # Outside the menu
    path("login", first_step.SignIn.as_view(), name="login"),
    path("login/factor", proof.second_step, name="login-factor"),
    path("login/link", first_step.by_link, name="login-link"),
    path("login/sso", sign_on.start, name="sign-on"),
    path("login/sso/callback", sign_on.callback, name="sign-on-callback"),
    path("account/confirm", proof.confirm, name="confirm"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("metrics", MetricsView.as_view()),
]
