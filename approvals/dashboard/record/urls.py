from django.urls import path

from approvals.dashboard.record import views

urlpatterns = [
    path("record", views.page, name="record"),
    path("record/verify", views.verify, name="record-verify"),
    path("record/checkpoint", views.checkpoint, name="record-checkpoint"),
    path("record/public-key", views.public_key, name="record-public-key"),
    path("live/record", views.progress, name="live-record"),
    path("calls/<uuid:call_id>/receipt", views.receipt, name="receipt"),
]
