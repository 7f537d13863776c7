from django.urls import path

from approvals.dashboard.connecting import http_tools

urlpatterns = [
    path("http-tools", http_tools.page, name="http-tools"),
    path("http-tools/<str:name>", http_tools.edit, name="http-tool"),
    path("http-tools/<str:name>/remove", http_tools.remove, name="http-tool-remove"),
]
