"""What a tool itself says of a call before it is accepted. Every doubt fails closed."""

import copy
import dataclasses
import logging
import traceback
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from toolhub.tools import jsontext
from toolhub.tools.arguments import Arguments, parse
from toolhub.tools.context import ToolContext
from toolhub.tools.errors import Fault, InvalidArguments, ToolError
from toolhub.tools.freezing import freeze
from toolhub.tools.hooks import HookFailed, call_hook
from toolhub.tools.masking import Scrubber, texts_in
from toolhub.tools.permissions import Allow, Ask, Deny, Permission
from toolhub.tools.tool import Tool

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Screening:
    arguments: Arguments
    permission: Permission
    key: str | None = None
    """What the tool's `idempotency_key` made of the arguments."""


def validate(tool: Tool, raw: Any, max_depth: int = jsontext.DEFAULT_MAX_DEPTH) -> Arguments:
    """Parse the arguments and apply the tool's content checks, or raise `InvalidArguments`."""
    arguments = parse(tool.input, raw, max_depth)
    if tool.options.validate_input is None:
        return arguments
    try:
        if _ask(tool, "validate_input", arguments) is not False:
            return arguments
        message = "the tool refused these arguments"
    except HookFailed as failure:
        if isinstance(failure.error, ToolError):
            message = private_text(tool, arguments, str(failure.error))
        else:
            message = f"the tool could not check these arguments ({failure})"
    raise InvalidArguments([Fault((), message)])


def screen(tool: Tool, raw: Any, ctx: ToolContext, max_depth: int) -> Screening:
    """Validate a call and ask each of the tool's hooks about it."""
    arguments = validate(tool, raw, max_depth)
    permission = _check_permissions(tool, arguments, ctx)
    if isinstance(permission, Deny):
        return Screening(arguments, permission)
    if permission.updated_input is not None:
        try:
            arguments = _updated(tool, arguments, permission.updated_input, max_depth)
        except InvalidArguments as error:
            reason = f"The tool's permission check gave invalid arguments: {error}."
            return Screening(arguments, Deny(reason))
    if isinstance(permission, Allow):
        permission = _needs_approval(tool, arguments)
    if tool.options.idempotency_key is None:
        return Screening(arguments, permission)
    if key := _key(tool, arguments):
        return Screening(arguments, permission, key)
    return Screening(arguments, Deny("The tool could not work out the call's idempotency key."))


def is_parallel_safe(tool: Tool, raw: Any) -> bool:
    """Whether a call may overlap its neighbours, judged on the arguments as they were sent."""
    rule = tool.options.parallel_safe
    if isinstance(rule, bool):
        return rule
    try:
        if isinstance(raw, str) and raw.strip():
            raw = jsontext.loads(raw)
        return call_hook(rule, copy.deepcopy(raw) or {}) is True
    except (HookFailed, jsontext.MalformedJSON):
        return False


def private_text(tool: Tool, arguments: Arguments, text: str) -> str:
    """A tool's own words, storable, without the call's secrets or the tool's bound values."""
    scrubbed = Scrubber([*arguments.secrets, *texts_in(tool.bound)])(text)
    return str(jsontext.storable(scrubbed))


def _ask(tool: Tool, hook: str, arguments: Arguments, *more: Any) -> Any:
    try:
        # A copy, so that no hook can change what the next one judges.
        return call_hook(getattr(tool.options, hook), copy.deepcopy(arguments.value), *more)
    except HookFailed as failure:
        if not isinstance(failure.error, ToolError):
            trace = private_text(
                tool, arguments, "".join(traceback.format_exception(failure.error))
            )
            logger.warning("%s of %s failed:\n%s", hook, tool.name, trace)
        raise


def _check_permissions(tool: Tool, arguments: Arguments, ctx: ToolContext) -> Permission:
    if tool.options.check_permissions is None:
        return Allow()
    try:
        answer = _ask(tool, "check_permissions", arguments, ctx)
    except HookFailed as failure:
        if not isinstance(failure.error, ToolError):
            return Deny(f"The tool's permission check failed ({failure}).")
        answer = Deny(str(failure.error))
    if isinstance(answer, Allow):
        return answer
    if isinstance(answer, Ask | Deny):
        message = str(answer.message) or "The tool's permission check says so."
        return dataclasses.replace(answer, message=private_text(tool, arguments, message))
    return Deny("The tool's permission check gave no Allow, Ask or Deny.")


def _updated(tool: Tool, before: Arguments, update: Any, max_depth: int) -> Arguments:
    sent = freeze(update, [])
    if isinstance(update, BaseModel):
        # A model's fields have been through their validators. For those that the hook left
        # alone, start again from what was submitted, so that none is applied twice.
        untouched = {name for name, value in sent.items() if before.frozen.get(name) == value}
        sent = {
            name: before.submitted[name] if name in untouched else value
            for name, value in sent.items()
            if name not in untouched or name in before.submitted
        }
    after = validate(tool, sent, max_depth)
    changes = [
        Fault((name,), "was changed by the tool's permission check")
        for name in {**before.frozen, **after.frozen}
        if before.frozen.get(name) != after.frozen.get(name)
    ]
    return dataclasses.replace(
        after, repairs=[*before.repairs, *changes], secrets=[*before.secrets, *after.secrets]
    )


def _needs_approval(tool: Tool, arguments: Arguments) -> Allow | Ask:
    options = tool.options
    if options.requires_user_interaction:
        return Ask("This tool always needs a person to answer.")
    if options.needs_approval is None:
        return Allow() if options.read_only else Ask("This tool can change things.")
    if isinstance(options.needs_approval, bool):
        return Ask("This tool always needs approval.") if options.needs_approval else Allow()
    try:
        answer = _ask(tool, "needs_approval", arguments)
    except HookFailed as failure:
        return Ask(f"The tool's approval check failed ({failure}), so a person must decide.")
    if not isinstance(answer, bool):
        return Ask("The tool's approval check gave no clear answer, so a person must decide.")
    return Ask("This tool needs approval for these arguments.") if answer else Allow()


def _key(tool: Tool, arguments: Arguments) -> str | None:
    try:
        key = _ask(tool, "idempotency_key", arguments)
    except HookFailed:
        return None
    return key if isinstance(key, str) else None
