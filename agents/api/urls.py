from django.urls import include, path

from agents.api import audit, batches, calls, events, tools

urlpatterns = [
    path("tools", tools.ToolsView.as_view()),
    path("calls", calls.CallsView.as_view()),
    path("calls/<str:id>", calls.CallView.as_view()),
    path("calls/<str:id>/cancel", calls.CancelView.as_view()),
    path("calls/<str:id>/events", events.EventsView.as_view()),
    path("audit", audit.AuditView.as_view()),
    path("batches", batches.BatchesView.as_view()),
    path("batches/<str:id>", batches.BatchView.as_view()),
    path("", include("agents.api.proof")),
    path("", include("agents.runs.urls")),
]
