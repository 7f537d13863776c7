from django.urls import path

from approvals.dashboard import inbox
from approvals.dashboard.oversight import views
from approvals.metrics import MetricsView

urlpatterns = [
    path("overview", views.overview, name="overview"),
    path("quality", views.quality, name="quality"),
    path("metrics", MetricsView.as_view()),
    path("calls/<uuid:call_id>/opened", inbox.opened, name="opened"),
]
