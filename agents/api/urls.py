"""Map the addresses under /api/v1 to their views."""

from django.urls import path

from agents.api.views import administration, audit, batches, calls, claims, events, tools
from agents.runs import api as runs

urlpatterns = [
    path("tools", tools.ToolsView.as_view()),
    path("calls", calls.CallsView.as_view()),
    path("calls/<str:id>", calls.CallView.as_view()),
    path("calls/<str:id>/cancel", calls.CancelView.as_view()),
    path("calls/<str:id>/claim", claims.ClaimView.as_view()),
    path("calls/<str:id>/heartbeat", claims.HeartbeatView.as_view()),
    path("calls/<str:id>/outcome", claims.OutcomeView.as_view()),
    path("calls/<str:id>/events", events.EventsView.as_view()),
    path("audit", audit.AuditView.as_view()),
    path("batches", batches.BatchesView.as_view()),
    path("batches/<str:id>", batches.BatchView.as_view()),
    path("calls/<str:id>/receipt", audit.ReceiptView.as_view()),
    path("agents", administration.AgentsView.as_view()),
    path("agents/<str:name>", administration.AgentView.as_view()),
    path("agents/<str:name>/keys", administration.KeysView.as_view()),
    path("agents/<str:name>/keys/<str:hint>", administration.KeyView.as_view()),
    path("pause", administration.PauseView.as_view()),
    path("runs", runs.RunsView.as_view()),
    path("runs/<str:id>", runs.RunView.as_view()),
    path("runs/<str:id>/cancel", runs.CancelRunView.as_view()),
]
