from django.urls import path

from approvals.dashboard.sources import pages

urlpatterns = [
    path("sources", pages.sources, name="sources"),
    path("sources/<slug:name>/accept", pages.accept, name="source-accept"),
]
