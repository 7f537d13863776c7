"""Parse a policy file into rules, and check them."""

import re
from collections.abc import Collection
from datetime import timedelta

from toolhub.policy import file_schemas, yaml_nodes
from toolhub.policy.cel.expressions import compiled
from toolhub.policy.durations import spell
from toolhub.policy.errors import PolicyError, shown, suggest
from toolhub.policy.evaluation import Policy
from toolhub.policy.file_schemas import MAX_APPROVALS, MAX_COUNT, MAX_MESSAGE, MAX_RULES
from toolhub.policy.rules import DEFAULT_EXPIRY, DEFAULT_MAX_AGE, EFFECTS, Effect, Fact, Limit, Rule
from toolhub.policy.yaml_fields import MAX_NAME, Fields

_EMPTY = "the policy is empty; to have no rules, write `rules: []`"
# These are signs of another syntax, with which a pattern would silently fit nothing.
_NOT_GLOB = re.compile(r"""[{}|;"\\$\u2018\u2019\u201c\u201d]|^['^]|\s-\s""")

_NO_GROUPS = "there are none until someone is in one: toolhub user change NAME --group GROUP"


def parse(
    text: str | bytes,
    *,
    groups: Collection[str] | None = None,
    default_expiry: timedelta | None = DEFAULT_EXPIRY,
) -> Policy:
    """Read a policy, or raise PolicyError.

    With `groups`, rules may name only those. A rule that states no expiry must escalate before
    `default_expiry`, unless that is None.
    """
    known = None if groups is None else {group.strip().lower() for group in groups}
    return _policy(text, known, default_expiry, is_checked=True)


def load(text: str) -> Policy:
    """Read a policy that was applied earlier, perhaps by another release. This never raises.

    A condition that `parse` would now refuse fails when it is evaluated, which allows nothing.
    """
    try:
        return _policy(text, None, None, is_checked=False)
    except PolicyError as error:
        # Its rules are unknown, and any of them might forbid any call.
        message = f"The policy in force cannot be read ({error}). An admin must apply a new one."
        return Policy([Rule("unreadable-policy", error.line or 1, effect="deny", message=message)])


def _policy(
    text: str | bytes, groups: set[str] | None, expiry: timedelta | None, *, is_checked: bool
) -> Policy:
    rules: dict[str, Rule] = {}
    for node in _rule_nodes(yaml_nodes.read(text)):
        fields = Fields(node, file_schemas.RULE, "a rule")
        rule = _rule(fields, groups, is_checked)
        _check_escalation(rule, fields, rule.expires_after or expiry)
        if (first := rules.setdefault(rule.name.casefold(), rule)) is not rule:
            raise PolicyError(
                f"duplicate rule name {shown(rule.name)}, also on line {first.line}; rename one",
                fields.line_of("name"),
            )
    return Policy(rules.values())


def _rule_nodes(root: yaml_nodes.Node | None) -> list[yaml_nodes.Node]:
    if root is None or not root.value:
        raise PolicyError(_EMPTY, root.line if root else 1)
    if not isinstance(root.value, tuple):
        raise PolicyError("a policy starts with `rules:`, followed by a list of rules", root.line)
    fields = Fields(root, ["rules"], "the top level")
    nodes = fields.node("rules").value
    if nodes is None:
        raise PolicyError(_EMPTY, fields.line_of("rules"))
    if not isinstance(nodes, list):
        raise fields.refusal("rules", "expected a list; start each rule with `- name:`")
    if len(nodes) > MAX_RULES:
        raise PolicyError(
            f"there are more than {MAX_RULES:,} rules; use patterns to merge some",
            nodes[MAX_RULES].line,
        )
    return nodes


def _rule(fields: Fields, groups: set[str] | None, is_checked: bool) -> Rule:
    name = _name(fields)
    effect = _effect(fields)
    facts = _facts(fields, is_checked)
    known = [fact.name for fact in facts] if is_checked else None
    return Rule(
        name=name,
        line=fields.line,
        tools=_patterns(fields, "tools"),
        agents=_patterns(fields, "agents"),
        when=_expression(fields, "when", known),
        effect=effect,
        reviewers=_groups(fields, "reviewers", groups),
        approvals=fields.whole("approvals", 1, MAX_APPROVALS) or 1,
        expires_after=fields.duration("expires_after"),
        escalate_after=fields.duration("escalate_after"),
        escalate_to=_groups(fields, "escalate_to", groups),
        allow_self_approval=fields.flag("allow_self_approval"),
        confirm_within=fields.duration("confirm_within"),
        message=_message(fields),
        limit=_limit(fields.node("limit"), known) if "limit" in fields else None,
        shadow=fields.flag("shadow"),
        facts=facts,
    )


def _expression(fields: Fields, key: str, facts: list[str] | None) -> str | None:
    """Read an expression. Unless `facts` is None, check it, and that it names no other fact."""
    if (source := fields.text(key)) is None:
        return None
    if source.lower() in ("true", "false"):
        return source.lower()
    if facts is None:
        return source
    if faults := compiled(source).faults:
        raise fields.refusal(key, faults[0])
    if unknown := compiled(source).facts - set(facts):
        name = min(unknown)
        raise fields.refusal(
            key,
            f"unknown fact {shown(name)}{suggest(name, facts)}; name it under the rule's `facts`, "
            "above any fact that uses it",
        )
    return source


def _facts(rule: Fields, is_checked: bool) -> tuple[Fact, ...]:
    facts: list[Fact] = []
    named = rule.mapping("facts", "order: {tool: lookup_order}")
    for name in named:
        if len(name) > MAX_NAME or not re.fullmatch(file_schemas.FACT_NAME, name):
            raise PolicyError(
                f"facts: {shown(name)} is not a name; use letters, digits and _",
                named.line_of(name),
            )
        if len(facts) == file_schemas.MAX_FACTS:
            raise named.refusal(name, f"a rule may have {file_schemas.MAX_FACTS} facts; split it")
        fields = Fields(named.node(name), file_schemas.FACT, "a fact")
        if not (tools := tuple(fields.names("tool"))):
            raise named.refusal(name, "add `tool:`, to say whose result this fact is")
        if not all(re.fullmatch(r"[\w-]+", tool) for tool in tools):
            raise fields.refusal("tool", "name each tool in full, with commas between the names")
        given = fields.mapping("arguments", "order_id: args.order_id")
        known = [fact.name for fact in facts] if is_checked else None
        arguments = tuple((key, _expression(given, key, known) or "") for key in given)
        facts.append(Fact(name, tools, arguments, fields.duration("max_age") or DEFAULT_MAX_AGE))
    return tuple(facts)


def _name(fields: Fields) -> str:
    name = " ".join((fields.text("name") or "").split())
    if not name:
        raise PolicyError("this rule has no name; add `name:`", fields.line)
    if len(name) > MAX_NAME or not name.isprintable():
        raise fields.refusal("name", f"use at most {MAX_NAME} characters, all of them visible")
    return name


def _effect(fields: Fields) -> Effect:
    effect = fields.choice("effect", EFFECTS)
    if effect is None:
        raise PolicyError("this rule has no effect; add `effect:` allow, ask or deny", fields.line)
    for key in file_schemas.ASKING:
        if key in fields and effect != "ask":
            raise fields.refusal(key, f"{effect} asks nobody; remove the key, or use `effect: ask`")
    if "limit" in fields and effect == "allow":
        raise fields.refusal("limit", "it says what happens above a threshold; use ask or deny")
    return effect


def _message(fields: Fields) -> str:
    if "message" not in fields or not fields.node("message").value:
        return ""
    message = fields.text("message") or ""
    if len(message) > MAX_MESSAGE:
        raise fields.refusal("message", f"shorten it to {MAX_MESSAGE:,} characters")
    return message


def _patterns(fields: Fields, key: str) -> tuple[str, ...]:
    patterns = fields.names(key)
    for pattern, line in patterns.items():
        has_space = key == "tools" and " " in pattern
        if has_space or _NOT_GLOB.search(pattern) or not pattern.isprintable():
            raise PolicyError(
                f"{key}: {shown(pattern)} is not a name or a glob; put commas between names, "
                "use only * ? and [abc] as wildcards, and straight quotes",
                line,
            )
    return tuple(patterns)


def _groups(fields: Fields, key: str, known: set[str] | None) -> tuple[str, ...]:
    names = {name.lower(): line for name, line in fields.names(key).items()}
    for name, line in names.items():
        if known is not None and name not in known:
            listed = f"the groups are {', '.join(sorted(known))}" if known else _NO_GROUPS
            raise PolicyError(
                f"{key}: unknown group {shown(name)}{suggest(name, known)}; {listed}", line
            )
    return tuple(names)


def _check_escalation(rule: Rule, fields: Fields, expiry: timedelta | None) -> None:
    if rule.escalate_to and not rule.escalate_after:
        raise fields.refusal("escalate_to", "add escalate_after, to say when")
    if rule.escalate_after and not rule.escalate_to:
        raise fields.refusal("escalate_after", "add escalate_to, to say to which groups")
    if expiry and rule.escalate_after and rule.escalate_after >= expiry:
        raise fields.refusal(
            "escalate_after",
            f"the call expires after {spell(expiry)}; escalate sooner, or raise expires_after",
        )


def _limit(node: yaml_nodes.Node, facts: list[str] | None) -> Limit:
    fields = Fields(node, file_schemas.LIMIT, "a limit")
    window = fields.duration("window")
    if window is None:
        raise PolicyError("a limit needs a window, as in `window: 24h`", fields.line)
    given = {"count", "sum", "over"}.intersection(fields)
    if given not in ({"count"}, {"sum", "over"}):
        raise PolicyError(
            "a limit has either `count: 20`, or both `sum: args.amount` and `over: 1000`",
            fields.line,
        )
    return Limit(
        window=window,
        count=fields.whole("count", 0, MAX_COUNT),
        sum=_expression(fields, "sum", facts),
        over=fields.number("over"),
        per=_per(fields, facts),
    )


def _per(fields: Fields, facts: list[str] | None) -> str:
    written = fields.text("per") or "agent"
    if written.lower() in ("agent", "all"):
        return written.lower()
    if written.isidentifier() and written != "tool":
        raise fields.refusal(
            "per", f"{shown(written)} is not agent, all, or a value such as args.customer_id"
        )
    return _expression(fields, "per", facts) or written
