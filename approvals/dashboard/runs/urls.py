from django.urls import path

from approvals.dashboard.runs import pages

urlpatterns = [
    path("runs", pages.runs, name="runs"),
    path("runs/<uuid:run_id>", pages.run, name="run"),
    path("runs/<uuid:run_id>/cancel", pages.cancel, name="run-cancel"),
]
