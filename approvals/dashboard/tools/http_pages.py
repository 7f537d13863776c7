"""Let admins register, change and remove HTTP tools."""

import json
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from agents.models import Person
from agents.web import MAX_TEXT_CHARACTERS
from approvals.dashboard.access import check_admin, or_404, signed_in
from approvals.dashboard.components.conflicts import EditConflict, Stored
from toolhub.calls.refusals import Conflict, NotFound
from toolhub.sources.http import actions
from toolhub.sources.http.actions import HttpTool, InvalidTool
from toolhub.sources.http.tool import DEFAULT_TIMEOUT, METHODS, Spec
from toolhub.tools import jsontext

_ACTION = "see and change HTTP tools"
_AS_TYPED = {"spellcheck": "false", "autocapitalize": "none", "class": "code"}
_NO_ARGUMENTS = {"type": "object", "properties": {}, "required": []}


class _NeverShown(forms.Textarea):
    def format_value(self, value: Any) -> None:
        return None


class HttpToolForm(forms.Form):
    """This form only reads what was typed. The actions check it."""

    name = forms.CharField(
        max_length=64,
        widget=forms.TextInput(_AS_TYPED),
        help_text="Letters, digits, _ and -. Allow lists and rules match it.",
    )
    description = forms.CharField(
        required=False,
        max_length=MAX_TEXT_CHARACTERS,
        widget=forms.Textarea({"rows": 2}),
        help_text="Models and reviewers read this.",
    )
    method = forms.ChoiceField(choices=[(one, one) for one in METHODS], initial="POST")
    url = forms.CharField(
        label="URL",
        widget=forms.TextInput(
            {**_AS_TYPED, "placeholder": "https://example.com/orders/{order_id}/refunds"}
        ),
        help_text="{name} takes the argument of that name. The others go in a JSON body, or in "
        "the query for GET and DELETE. The URL is shown and recorded: keep secrets out of it.",
    )
    input_schema = forms.CharField(
        label="JSON Schema of the arguments",
        initial=json.dumps(_NO_ARGUMENTS, indent=2),
        widget=forms.Textarea({**_AS_TYPED, "rows": 10}),
    )
    headers = forms.CharField(
        label="Secret headers",
        required=False,
        widget=_NeverShown(
            {**_AS_TYPED, "rows": 2, "placeholder": "Authorization: Bearer …", "data-secret": True}
        ),
        help_text="One on each line. They are encrypted, and never shown again.",
    )
    timeout = forms.FloatField(label="Time limit in seconds", initial=f"{DEFAULT_TIMEOUT:g}")
    read_only = forms.BooleanField(
        required=False, label="It changes nothing, so it needs no approval unless a rule asks"
    )
    idempotent = forms.BooleanField(
        required=False, label="It is safe to send again if a worker is lost in mid-request"
    )
    drop_headers = forms.BooleanField(required=False, label="Remove the saved headers")
    rotate = forms.BooleanField(
        required=False, label="Make a new signing secret; the old one stops at once"
    )

    def __init__(self, data: Any = None, *, tool: HttpTool | None = None) -> None:
        super().__init__(data, initial=_filled_in(tool) if tool else None, label_suffix="")
        if tool:
            del self.fields["name"]
            self.stored = Stored({name: _as_stored(self[name]) for name in self.initial})
        else:
            del self.fields["rotate"]
        if tool and tool.header_names:
            saved = f"Saved: {', '.join(tool.header_names)}."
            hint = f"{saved} Leave this empty to keep them. What you type replaces them all."
            self.fields["headers"].help_text = hint
        else:
            del self.fields["drop_headers"]

    def clean_input_schema(self) -> dict[str, Any]:
        try:
            schema = jsontext.loads(self.cleaned_data["input_schema"].removeprefix("\ufeff"))
        except jsontext.MalformedJSON as error:
            raise ValidationError(f"This is not valid JSON: {error}.") from None
        if fault := next(jsontext.faults(schema, settings.MAX_NESTING), None):
            raise ValidationError(f"{fault}.")
        if not isinstance(schema, dict):
            raise ValidationError("This must be a JSON object.")
        return schema

    def clean_headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        lines = self.cleaned_data["headers"].removeprefix("\ufeff").splitlines()
        for number, line in enumerate(lines, 1):
            name, colon, value = line.strip().partition(":")
            if name and not colon:
                raise ValidationError(f"Line {number} must look like Name: value.")
            if name in headers:
                raise ValidationError(f"Line {number} repeats the name of an earlier one.")
            if colon:
                headers[name] = value
        return headers

    @property
    def spec(self) -> Spec:
        return Spec(**{name: self.cleaned_data[name] for name in Spec.__dataclass_fields__})

    def show(self, error: InvalidTool) -> None:
        for fault in error.faults:
            field, *within = map(str, fault.path)
            message = " ".join([*within, fault.message]).rstrip(".")
            self.add_error(field, f"{message[0].upper()}{message[1:]}.")


def _as_stored(field: forms.BoundField) -> tuple[str, str]:
    ticked = "on" if field.initial else ""
    return str(field.label), ticked if isinstance(field.initial, bool) else field.initial


def _filled_in(tool: HttpTool) -> dict[str, Any]:
    schema = json.dumps(tool.spec.input_schema, indent=2, ensure_ascii=False)
    return {**vars(tool.spec), "input_schema": schema, "timeout": f"{tool.spec.timeout:.15g}"}


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    check_admin(person, _ACTION)
    form = HttpToolForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        typed = form.cleaned_data
        try:
            tool = actions.register(typed["name"], form.spec, typed["headers"], actor=person.actor)
            return _list(request, HttpToolForm(), saved=tool)
        except InvalidTool as error:
            form.show(error)
        except Conflict as error:
            form.add_error("name", str(error))
    return _list(request, form)


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def edit(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    check_admin(person, _ACTION)
    tool = or_404(actions.find, name)
    form = HttpToolForm(request.POST if request.method == "POST" else None, tool=tool)
    try:
        saved = _change(request, name, form, person) if form.is_bound else None
    except EditConflict as conflict:
        form = HttpToolForm(request.POST, tool=or_404(actions.find, name))
        return _render(request, "edit", form, tool=tool, refusal=conflict)
    if not saved:
        return _render(request, "edit", form, tool=tool)
    if saved.signing_secret:  # Shown in this reply, so that no cookie or session holds it.
        return _list(request, HttpToolForm(), saved=saved)
    messages.success(request, f"{name} was saved.")
    if saved.warning:
        messages.warning(request, saved.warning)
    return redirect("http-tools")


@require_POST
@signed_in
def remove(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    check_admin(person, _ACTION)
    try:
        actions.remove(name, actor=person.actor)
        messages.success(request, f"{name} was removed.")
    except NotFound as error:
        messages.error(request, str(error))
    return redirect("http-tools")


def _change(request: HttpRequest, name: str, form: HttpToolForm, person: Person) -> HttpTool | None:
    """Save and return the tool, or return None if the form has faults to show."""

    def check() -> None:
        HttpToolForm(tool=or_404(actions.find, name)).stored.check(request)

    if not form.is_valid():
        check()
        return None
    typed = form.cleaned_data
    headers = typed["headers"] or ({} if typed.get("drop_headers") else None)
    try:
        return actions.change(
            name, form.spec, headers, rotate=typed["rotate"], check=check, actor=person.actor
        )
    except InvalidTool as error:
        form.show(error)
        return None


def _list(request: HttpRequest, form: HttpToolForm, **more: Any) -> HttpResponse:
    networks = [str(network) for network in settings.ALLOWED_NETWORKS]
    return _render(request, "list", form, tools=actions.listed(), networks=networks, **more)


def _render(request: HttpRequest, template: str, form: HttpToolForm, **more: Any) -> HttpResponse:
    context = {"form": form, "lost_headers": bool(form.data.get("headers")), **more}
    status = 409 if "refusal" in more else 422 if form.errors else 200
    return render(request, f"dashboard/tools/http/{template}.html", context, status=status)
