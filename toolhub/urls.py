"""Route each URL to the API, the dashboard, the admin or a health check."""

from django.conf import settings
from django.urls import include, path
from django.views.generic import RedirectView, TemplateView

from agents import admin
from agents.api.views.schema import SchemaView
from agents.api.views.tools import HttpToolView
from approvals.api import DecisionsView
from approvals.policy_api import PolicyView
from toolhub.server import errors, health

urlpatterns = [
    path("api/v1/calls/<str:id>/decisions", DecisionsView.as_view()),
    path("api/v1/", include("agents.api.urls")),
    path("api/v1/policy", PolicyView.as_view()),
    path("api/v1/tools/<str:name>", HttpToolView.as_view()),
    path("api/schema", SchemaView.as_view()),
    path("api/docs", TemplateView.as_view(template_name="api_docs.html"), name="api-docs"),
    *([path("scim/v2/", include("agents.scim.urls"))] if settings.SCIM_TOKEN else []),
    path("healthz", health.alive),
    path("readyz", health.ready),
    # One way to sign in, so one lock-out.
    path("admin/login/", errors.admin_sign_in),
    path("admin", RedirectView.as_view(url="/admin/")),
    path("admin/", admin.site.urls),
    path("", include("approvals.urls")),
]

handler400 = "toolhub.server.errors.bad_request"
handler403 = "toolhub.server.errors.forbidden"
handler404 = "toolhub.server.errors.not_found"
handler500 = "toolhub.server.errors.server_error"
