from django.urls import path

from agents.api import calls, tools

urlpatterns = [
    path("tools", tools.ToolsView.as_view()),
    path("calls", calls.CallsView.as_view()),
    path("calls/<str:id>", calls.CallView.as_view()),
    path("calls/<str:id>/cancel", calls.CancelView.as_view()),
]
