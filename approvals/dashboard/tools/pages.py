"""Show the catalogue, one tool and one version of it, and let an admin choose a tool's preview."""

import json
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.functional import cached_property
from django.views.decorators.http import require_http_methods, require_safe

from agents.identity.access import visible_agents
from agents.models import Person
from approvals.dashboard.access import check_admin, signed_in
from approvals.dashboard.components import escaping, usage
from approvals.dashboard.components.conflicts import Stored
from approvals.dashboard.components.differences import hunks
from approvals.dashboard.tools.listing import listed, options_in_words, own_versions, tool_or_404
from approvals.dashboard.tools.schema_table import SchemaTable
from toolhub.calls.actions import preview_tools
from toolhub.calls.deployment import catalogue
from toolhub.calls.deployment.workers import behaviours_with_a_worker
from toolhub.calls.models import Registration, ToolVersion
from toolhub.calls.models.installation import definition_of
from toolhub.calls.refusals import Refusal
from toolhub.tools.tool import Definition

TOOLS_A_PAGE = 100
VERSIONS_A_PAGE = 20
_ORIGIN = "Where it runs"


@dataclass(frozen=True)
class PreviewForm:
    """This is the form that makes a read-only tool the preview of `tool`."""

    tool: Definition

    @cached_property
    def registration(self) -> Registration:
        return catalogue.registration_of(self.tool.name)

    @property
    def obstacle(self) -> str | None:
        return preview_tools.obstacle_to(self.tool)

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        """Map each tool that could be the preview to the arguments that it would be given."""
        offered = Registration.objects.filter(is_enabled=True, version__isnull=False)
        others = map(definition_of, offered.order_by("name").values_list("version", flat=True))
        found = {
            other.name: preview_tools.shared_arguments(self.tool, other)
            for other in others
            if not preview_tools.obstacle_between(self.tool, other)
        }
        return dict(sorted(found.items(), key=lambda choice: -len(choice[1])))

    @property
    def stored(self) -> Stored:
        chosen = self.registration
        watch = ", ".join(chosen.watched)
        return Stored({"by": ("Preview", chosen.preview_by), "watch": ("Fields to watch", watch)})


@require_safe
@signed_in
def catalogue_page(request: HttpRequest, person: Person) -> HttpResponse:
    every, words = listed(), request.GET.get("q", "").casefold().split()
    found = [
        tool
        for tool in every
        if all(word in f"{tool.name} {tool.definition.description}".casefold() for word in words)
    ]
    found.sort(key=lambda tool: (tool.state == "Removed", tool.name.lower()))
    page = Paginator(found, TOOLS_A_PAGE).get_page(request.GET.get("page"))
    waiting = usage.waiting_by("tool", person)
    called, is_complete = usage.last_called([tool.name for tool in page], person)
    rows = [(tool, waiting.get(tool.name, 0), called.get(tool.name)) for tool in page]
    context = {"rows": rows, "page": page, "has_tools": bool(every), "is_complete": is_complete}
    return render(request, "dashboard/tools/tools.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def tool_page(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    tool, refusal = tool_or_404(name), None
    if request.method == "POST":
        check_admin(person, "choose a tool's preview")
        try:
            messages.success(request, _save_preview(request, tool.definition, person))
            return redirect("tool", name)
        except Refusal as refused:
            refusal = refused
    form = PreviewForm(tool.definition)
    versions = own_versions(name).only("created_at")
    agents = visible_agents(person).filter(is_active=True).order_by("name")
    context = {
        "tool": tool,
        "has_worker": tool.definition.behaviour in behaviours_with_a_worker(),
        "usage": usage.of_tool(name, person),
        "agents": [agent for agent in agents if agent.may_call(name)],
        "versions": Paginator(versions, VERSIONS_A_PAGE).get_page(request.GET.get("page")),
        "preview_form": form,
        "typed": request.POST if refusal else form.stored.values,
        "refusal": refusal,
        **_described(tool.definition),
    }
    status = refusal.status if refusal else 200
    return render(request, "dashboard/tools/tool.html", context, status=status)


@require_safe
@signed_in
def version_page(request: HttpRequest, person: Person, name: str, digest: str) -> HttpResponse:
    versions = own_versions(tool_or_404(name).name)
    version = get_object_or_404(versions, digest=digest)
    before = versions.filter(created_at__lt=version.created_at).first()
    current = catalogue.current(name)
    context = {
        "version": version,
        "is_current": current and current.digest == digest,
        "before": before,
        "differences": _differences(before, version, person) if before else [],
        **_described(version.as_definition()),
    }
    return render(request, "dashboard/tools/version.html", context)


def _described(definition: Definition) -> dict[str, Any]:
    schemas = {"Arguments": definition.input_schema, "Result": definition.output_schema}
    return {
        "definition": definition,
        "details": options_in_words(definition),
        "schemas": [
            (title, SchemaTable(schema), escaping.visible_json(escaping.json_text(schema)))
            for title, schema in schemas.items()
            if schema
        ],
    }


def _differences(before: ToolVersion, after: ToolVersion, person: Person) -> list[tuple[str, Any]]:
    old, new = _parts(before), _parts(after)
    found = {part: runs for part in old if (runs := hunks(old[part], new[part]))}
    if _ORIGIN in found and not person.is_admin:  # As on the pages of sources and HTTP tools.
        found[_ORIGIN] = []
    return list(found.items())


def _parts(version: ToolVersion) -> dict[str, str]:
    def spelt(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, indent=2) if value else ""

    return {
        "Description": version.description,
        "Options": "\n".join(
            f"{name}: {spelt(value) or json.dumps(value)}"
            for name, value in sorted(version.options.items())
            if name != "origin"
        ),
        _ORIGIN: spelt(version.options.get("origin")),
        "Arguments": spelt(version.input_schema),
        "Result": spelt(version.output_schema),
    }


def _save_preview(request: HttpRequest, tool: Definition, person: Person) -> str:
    """Store the posted choice, and return a message that says so."""
    by = request.POST.get("by", "")
    preview_tools.set_preview(
        tool.name,
        by,
        [request.POST.get("watch", "")],
        check=lambda: PreviewForm(tool).stored.check(request),
        actor=person.actor,
    )
    return f"{by} is the preview of {tool.name}." if by else f"{tool.name} has no preview."
