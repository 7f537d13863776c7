from django.urls import path

from agents.runs import api

urlpatterns = [
    path("runs", api.RunsView.as_view()),
    path("runs/<str:id>", api.RunView.as_view()),
    path("runs/<str:id>/cancel", api.CancelRunView.as_view()),
]
