from django.urls import path

from approvals.dashboard.directory import account, agents, people, tools, trying

urlpatterns = [
    path("tools", tools.catalogue_page, name="tools"),
    path("tools/<str:name>", tools.tool_page, name="tool"),
    path("tools/<str:name>/versions/<slug:digest>", tools.version_page, name="tool-version"),
    path("tools/<str:name>/try", trying.page, name="tool-try"),
    path("agents", agents.list_page, name="agents"),
    path("agents/<str:name>", agents.agent_page, name="agent"),
    path("people", people.list_page, name="people"),
    path("people/<str:name>", people.person_page, name="person"),
    path("account", account.page, name="account"),
]
