from django.urls import path

from approvals.dashboard.browsing import events, exports

urlpatterns = [
    path("history/export", exports.export, {"page": "history"}, name="history-export"),
    path("events", events.page, name="events"),
    path("events/export", exports.export, {"page": "events"}, name="events-export"),
]
