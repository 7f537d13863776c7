"""Show the policy in force and its versions, and let admins edit it."""

import hashlib
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from agents.identity.access import visible_calls
from agents.identity.person_actions import known_groups
from agents.models import Agent, Person
from approvals import policy_trial, reviewer_shortages
from approvals.dashboard.access import check_admin, signed_in
from approvals.dashboard.components import differences, escaping
from toolhub.calls import policies
from toolhub.calls.actions import apply_policy
from toolhub.calls.deployment import catalogue, declared_tools
from toolhub.calls.models import PolicyVersion
from toolhub.calls.refusals import Conflict, Refusal
from toolhub.calls.review.requirements import Requirement
from toolhub.history import shadow_rules
from toolhub.policy.errors import PolicyError
from toolhub.policy.evaluation import Policy

VERSIONS_A_PAGE = 15

STARTER = """\
# Every rule that fits a call counts: deny beats ask,
# and ask beats allow. If none fits, the tool decides.
# To begin, remove the [] and an example's # signs.
rules: []
#  - name: small-refunds
#    tools: [refund*]
#    when: args.amount <= 20
#    effect: allow
#
#  - name: large-refunds
#    tools: [refund*]
#    when: args.amount > 500
#    effect: ask
#    approvals: 2
#
#  - name: daily-refunds
#    tools: [refund*]
#    limit: {window: 24h, sum: args.amount, over: 1000}
#    effect: ask
"""

Context = dict[str, Any]


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    current, form, earlier = policies.current_version(), request.POST, _earlier(request)
    context: Context = {"began": _number(current), "form": form, "earlier": earlier}
    context["shadow"] = shadow_rules.report(
        visible_calls(person, latest=shadow_rules.MOST_CALLS + 1)
    )
    if request.method == "POST":
        check_admin(person, "change the policy")
        text = apply_policy.normalized(form.get("text", ""))
        context["began"] = form.get("began", "")
    elif earlier and person.is_admin:
        text = earlier.text
    else:
        return _render(request, context | {"draft": current.text if current else STARTER})
    context["draft"], status = text, 200
    try:
        draft = apply_policy.check_policy(text, groups=known_groups())
        context |= _comparison(text, draft, current)
        if form.get("action") == "apply":
            return _apply(request, person, text, current)
        if form.get("action") == "try":
            context |= _try(draft, form)
        elif form.get("action") == "backtest":
            context |= vars(policy_trial.backtest_recent(draft))
    except PolicyError as error:
        excerpt = differences.around(text, error.line) if error.line else []
        context |= {"fault": error, "excerpt": [excerpt] if excerpt else []}
        status = 422
    except Refusal as refusal:
        context["refusal"], status = str(refusal), refusal.status
    return _render(request, context, status)


@require_safe
@signed_in
def version(request: HttpRequest, _person: Person, number: int) -> HttpResponse:
    shown = get_object_or_404(PolicyVersion, id=number)
    before = PolicyVersion.objects.filter(id__lt=number).order_by("id").last()
    context = {
        "version": shown,
        "before": before,
        "in_force": shown == policies.current_version(),
        "hunks": differences.hunks(before.text, shown.text) if before else [],
        "whole": [differences.numbered(shown.text)],
    }
    return render(request, "dashboard/policy/version.html", context)


def _earlier(request: HttpRequest) -> PolicyVersion | None:
    """Return the version that `?from=` names, for the draft to start from."""
    if not (number := request.GET.get("from")):
        return None
    try:
        return get_object_or_404(PolicyVersion, id=number)
    except ValueError:
        raise Http404 from None


def _number(version: PolicyVersion | None) -> int:
    return version.id if version else 0


def _diff_id(text: str, current: PolicyVersion | None) -> str:
    """Identify the difference between this text and that version."""
    return f"{_number(current)}:{hashlib.sha256(text.encode()).hexdigest()}"


def _comparison(text: str, draft: Policy, current: PolicyVersion | None) -> Context:
    return {
        "diff_id": _diff_id(text, current),
        "rule_count": len(draft.rules),
        "warnings": reviewer_shortages.warnings_for(draft),
        "hunks": differences.hunks(current.text if current else "", text),
    }


def _apply(
    request: HttpRequest, person: Person, text: str, current: PolicyVersion | None
) -> HttpResponse:
    if request.POST.get("diff_id") != _diff_id(text, current):
        raise Conflict(
            "Nothing was applied: the draft or the policy in force has changed since you saw "
            "the difference. Read it again below."
        )
    applied, is_new = apply_policy.apply_policy(
        text, groups=known_groups(), actor=person.actor, replacing=_number(current)
    )
    messages.success(request, f"Version {applied.id} is {'now' if is_new else 'still'} in force.")
    # Without a fragment of its own, the browser would keep the form's.
    return redirect(reverse("policy") + "#top")


def _try(draft: Policy, form: QueryDict) -> Context:
    name = form.get("agent", "")
    if not (agent := name.isprintable() and Agent.objects.filter(name=name).first()):
        raise Refusal("Choose an agent for the sample call. `toolhub agent add` makes one.")
    tool, arguments, context = (form.get(key, "") for key in ("tool", "arguments", "context"))
    trial = policy_trial.try_call(draft, agent, tool, arguments, context)
    return {
        "trial": trial,
        "needs": [_in_words(one) for one in trial.verdict.requirements],
        "trial_arguments": escaping.visible_json(escaping.json_text(trial.arguments)),
    }


def _in_words(need: Requirement) -> str:
    return f"{f'The rule {need.rule}' if need.rule else 'The tool'} needs {need.in_words()}."


def _render(request: HttpRequest, extra: Context, status: int = 200) -> HttpResponse:
    current = policies.current_version()
    versions = Paginator(PolicyVersion.objects.defer("text").order_by("-id"), VERSIONS_A_PAGE)
    context = {
        "current": current,
        "is_overtaken": str(extra["began"]) != str(_number(current)),
        "whole": [differences.numbered(current.text)] if current else [],
        "versions": versions.get_page(request.GET.get("page")),
        "tools": sorted([*catalogue.offered(), *declared_tools.newest()]),
        "agents": Agent.objects.order_by("name").values_list("name", flat=True),
        **extra,
    }
    return render(request, "dashboard/policy/page.html", context, status=status)
