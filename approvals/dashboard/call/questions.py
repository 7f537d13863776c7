"""Build and read the form on which a reviewer answers questions, and show an option's preview."""

import re
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.safestring import mark_safe
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_safe

from agents.models import Person
from approvals.dashboard.access import call_or_404, signed_in
from toolhub.calls.models import Call, Kind
from toolhub.calls.refusals import Refusal

OTHER = "other"
LONGEST_NOTE = 4000

# `sandbox` also covers a preview that is opened outside its frame.
_FRAME_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'self'; sandbox"
)
# A backslash is refused too, because a CSS escape could spell either function.
_MAY_LOAD = re.compile(r"url\(|image-set\(|\\", re.IGNORECASE)


@dataclass(frozen=True)
class Question:
    """This is one question, with what was entered for it.

    Options are named by position, as a browser would rewrite the line breaks in a label.
    """

    asked: dict[str, Any]
    chosen: list[str]
    other: str
    note: str

    @property
    def text(self) -> str:
        return str(self.asked["question"])

    @property
    def options(self) -> list[dict[str, Any]]:
        return [
            {**option, "is_chosen": str(position) in self.chosen}
            for position, option in enumerate(self.asked["options"])
        ]

    @property
    def has_previews(self) -> bool:
        return any(option["preview"] for option in self.asked["options"])

    @property
    def is_other_chosen(self) -> bool:
        return OTHER in self.chosen or bool(self.other and not self.chosen)

    @property
    def answer(self) -> list[str]:
        labels = [option["label"] for option in self.options if option["is_chosen"]]
        return [*labels, self.other] if self.other else labels

    @property
    def fault(self) -> str | None:
        if self.is_other_chosen and not self.other:
            return "Write your answer under Other, or choose an option."
        if self.other and not self.is_other_chosen:
            return "Choose Other, or clear what you wrote under it."
        if not self.answer:
            return "Choose an option, or write your own answer under Other."
        if len(self.note) > LONGEST_NOTE:
            return f"A note has {LONGEST_NOTE:,} characters at most."
        return None


def questions_of(call: Call, entered: QueryDict | None = None) -> list[Question]:
    if call.erased_at or call.damaged or not call.definition.asks_questions:
        return []
    form = entered or QueryDict()
    return [
        Question(
            asked,
            chosen=form.getlist(f"answer-{position}"),
            other=_typed(form, f"other-{position}"),
            note=_typed(form, f"note-{position}"),
        )
        for position, asked in enumerate(call.read(Kind.ARGUMENTS)["questions"])
    ]


def answers_to(questions: list[Question]) -> dict[str, Any]:
    """Return the `answers` and `notes` of a decision."""
    numbered = enumerate(questions, start=1)
    if faults := [f"Question {number}: {one.fault}" for number, one in numbered if one.fault]:
        raise Refusal(" ".join(faults))
    return {
        "answers": {question.text: question.answer for question in questions},
        "notes": {question.text: question.note for question in questions},
    }


def _typed(form: QueryDict, name: str) -> str:
    return form.get(name, "").replace("\r\n", "\n").replace("\0", "").strip()


def _harmless(_tag: str, attribute: str, value: str) -> str | None:
    if attribute != "style":
        return value
    return ";".join(rule for rule in value.split(";") if not _MAY_LOAD.search(rule)) or None


def _sanitised(html: str) -> str:
    import nh3  # Here, because few servers ever show such a preview.

    # There is no `href`: even a sandboxed frame may follow a link.
    return nh3.clean(
        html,
        tags=(nh3.ALLOWED_TAGS - {"area", "map"}) | {"button", "label", "main", "section", "tfoot"},
        attributes={"*": {"style", "title", "alt", "colspan", "rowspan", "start", "open"}},
        attribute_filter=_harmless,
        link_rel=None,
    )


@require_safe
@signed_in
@xframe_options_sameorigin
def option_preview(
    request: HttpRequest, person: Person, call_id: UUID, question: int, option: int
) -> HttpResponse:
    """Serve an agent's HTML, sanitised, for a frame that runs and loads nothing."""
    try:
        html = questions_of(call_or_404(person, call_id))[question].options[option]["preview"]
    except IndexError:
        html = None
    if not html:
        raise Http404
    response = render(
        request,
        "dashboard/call/decision/option_preview.html",
        {"html": mark_safe(_sanitised(html))},
    )
    response["Content-Security-Policy"] = _FRAME_POLICY
    return response
