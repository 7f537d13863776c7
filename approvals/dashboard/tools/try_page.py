"""Let an admin try a tool, with a real call that the agent `dashboard` makes for them."""

import secrets
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from agents.identity import agent_actions
from agents.models import Person
from agents.web import MAX_TEXT_CHARACTERS
from approvals.dashboard.access import check_admin, signed_in
from approvals.dashboard.components import schema_labels
from approvals.dashboard.edit import form as edit_form
from approvals.dashboard.edit.fields import Field
from approvals.dashboard.tools.listing import Listed, tool_or_404
from toolhub.calls.crypto import keyed_hash
from toolhub.calls.models import Call
from toolhub.calls.refusals import Conflict, Refusal
from toolhub.tools.errors import InvalidArguments, Path

_DEEPEST_GROUP = 3


class BlankForm(edit_form.EditForm):
    """This is the edit form with nothing in it yet. A field that stays empty is left out."""

    _required: frozenset[Path] = frozenset()

    def _field(self, name: str, path: Path, value: Any, declared: Any, is_optional: bool) -> Field:
        whole = schema_labels.resolved(declared, self._schema)
        is_required = path in self._required
        if not path or (is_required and whole.get("properties") and len(path) < _DEEPEST_GROUP):
            value = {}
            self._required |= {(*path, key) for key in whole.get("required", [])}
        made = super()._field(name, path, value, declared, is_optional=False)
        made.is_optional = made.is_nullable and not is_required
        made.is_required = is_required
        return made


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def page(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    check_admin(person, "try a tool")
    tool, refusal = tool_or_404(name), None
    owner, schema = f"try:{person.pk}:{tool.definition.behaviour}", tool.definition.input_schema
    form = BlankForm({}, schema, {})
    if request.method == "POST":
        try:
            # Controls are named by position, so under another schema they would mean other fields.
            if request.POST.get("behaviour") != tool.definition.behaviour:
                raise Conflict("The tool has changed since you opened this form. Fill it in again.")
            form = BlankForm({}, schema, edit_form.entries(request.POST, owner))
            return redirect(_submit(request, person, tool, form))
        except InvalidArguments as invalid:
            form.blame(invalid.faults)
            refusal = Refusal("Correct what is marked below.")
        except Refusal as refused:
            refusal = refused
    context = {
        "tool": tool,
        "form": form,
        "refusal": refusal,
        "carried": edit_form.carried({one.name: one.text for one in form.new_secrets}, owner),
        "once": secrets.token_hex(16),
        "longest_reason": MAX_TEXT_CHARACTERS,
    }
    status = refusal.status if refusal else 200
    return render(request, "dashboard/tools/try.html", context, status=status)


def _submit(request: HttpRequest, person: Person, tool: Listed, form: BlankForm) -> Call:
    arguments = form.root.read()
    if form.has_errors:
        raise InvalidArguments([])
    reason = request.POST.get("reason", "").replace("\r\n", "\n").strip()
    if len(reason) > MAX_TEXT_CHARACTERS or "\0" in reason:
        raise Refusal(f"The reason is plain text of up to {MAX_TEXT_CHARACTERS:,} characters.")
    # A form that is sent twice makes one call.
    key = keyed_hash("try", [request.POST.get("once"), person.pk, tool.name, arguments, reason])
    return agent_actions.try_tool(tool.name, arguments, reason, key=key, by=person)
