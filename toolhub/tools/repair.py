"""Arguments as models really send them, mended where the schema leaves one reading."""

import copy
import difflib
import math
import re
from dataclasses import dataclass, field
from typing import Any

from toolhub.tools import jsontext
from toolhub.tools.errors import MAX_FAULTS, Fault, Path
from toolhub.tools.schemas import Schema, alternatives, choices_of, is_secret, json_type, types_of

_INTEGER = re.compile(r"[+-]?[0-9]{1,1000}")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_LARGEST_EXACT_FLOAT = 2**53
_MOST_SUGGESTIONS = 100
_SCALARS: dict[str, type] = {"string": str, "integer": int, "number": float, "boolean": bool}

# A validator tries every member of a union on the whole of a value, so unions that nest take it
# exponential time. It may make this many visits, and this many more for each value that was sent.
_FREE_VISITS = 100_000
_VISITS_A_VALUE = 32


@dataclass
class Repaired:
    value: Any
    faults: list[Fault] = field(default_factory=list)
    repairs: list[Fault] = field(default_factory=list)
    secret_paths: list[Path] = field(default_factory=list)
    size: int = 1
    """How many values there are in this one."""
    visits: int = 1
    """How many values a validator will look at, counting each time that it does."""

    def absorb(self, part: "Repaired") -> Any:
        self.faults += part.faults
        self.repairs += part.repairs
        self.secret_paths += part.secret_paths
        self.size += part.size
        self.visits += part.visits
        return part.value


def repair(
    raw: Any, schema: Schema, *, fill_defaults: bool, max_depth: int, to_the_end: bool = False
) -> Repaired:
    """Mend `raw` to fit `schema`. Wrong types and unknown fields come back as faults.

    Unless `to_the_end`, it stops once it has as many faults as a refusal lists.
    """
    if raw is None or (isinstance(raw, str) and not raw.strip()):
        raw = {}
    if found := next(jsontext.faults(raw, max_depth), None):
        return Repaired(raw, faults=[found])
    result = _Mender(schema, fill_defaults, max_depth, to_the_end).mend(raw, schema, ())
    if not result.faults and result.visits > _FREE_VISITS + _VISITS_A_VALUE * result.size:
        result.faults.append(Fault((), "nests too many alternatives to check; make it flatter"))
    return result


class _Mender:
    def __init__(self, root: Schema, fill_defaults: bool, max_depth: int, to_the_end: bool) -> None:
        self.root = root
        self.fill_defaults = fill_defaults
        self.max_depth = max_depth
        self._to_the_end = to_the_end
        self._options: dict[int, tuple[Any, list[Schema]]] = {}
        self._admitted: dict[int, set[str]] = {}
        self._settled: dict[int, set[type]] = {}
        self._suggestions = 0
        # Without this, unions nested in unions would take exponential time.
        self._mended: dict[tuple[Path, int], Repaired] = {}

    def options(self, schema: Any) -> list[Schema]:
        if id(schema) not in self._options:
            self._options[id(schema)] = schema, alternatives(schema, self.root)
        return self._options[id(schema)][1]

    def admitted(self, schema: Any) -> set[str]:
        if id(schema) not in self._admitted:
            self._admitted[id(schema)] = set().union(*map(types_of, self.options(schema)))
        return self._admitted[id(schema)]

    def _mend_member(self, whole: Repaired, item: Any, schema: Any, path: Path) -> Any:
        """Mend an item or a field. Most are scalars of the right type, which need nothing."""
        if id(schema) not in self._settled:
            kinds = set() if any(map(is_secret, self.options(schema))) else self.admitted(schema)
            if any(map(choices_of, self.options(schema))):
                kinds = kinds - {"string"}  # It may need to be matched to a choice.
            self._settled[id(schema)] = {_SCALARS[kind] for kind in kinds & _SCALARS.keys()}
        if type(item) not in self._settled[id(schema)]:
            return whole.absorb(self.mend(item, schema, path))
        whole.size += 1
        whole.visits += 1
        return item

    def mend(self, value: Any, schema: Any, path: Path) -> Repaired:
        if (path, id(schema)) in self._mended:
            return self._mended[path, id(schema)]
        result = Repaired(value)
        admitted = self.admitted(schema)
        if json_type(value) not in admitted:
            result = self._convert(value, admitted, path)
        if not result.faults:
            kind = json_type(result.value)
            fitting = [option for option in self.options(schema) if kind in types_of(option)]
            best = self._best(result.value, fitting, path)
            best.repairs[:0] = result.repairs
            result = best
        if value is not None and any(map(is_secret, self.options(schema))):
            result.secret_paths.append(path)
        if isinstance(result.value, dict | list):
            self._mended[path, id(schema)] = result
        return result

    def _best(self, value: Any, options: list[Schema], path: Path) -> Repaired:
        if isinstance(value, str):
            return _choose(value, options, path)
        if not isinstance(value, dict | list) or not options:
            return Repaired(value)
        if isinstance(value, list):
            attempts = likely = self._attempts(value, options, path)
        elif len(options) == 1:
            return self._object(value, options[0], path)
        else:
            tagged = [option for option in options if self._tags_match(value, option)] or options
            others = [one for one in options if one not in tagged and "discriminator" not in one]
            attempts = self._attempts(value, tagged + others, path)
            likely = attempts[: len(tagged)]
        best = min(likely, key=lambda attempt: (len(attempt.faults), len(attempt.repairs)))
        best.visits = sum(attempt.visits for attempt in attempts)
        # The validator may settle on any member that fits, so a secret of one is a secret.
        rivals = [one for one in likely if one is best or not one.faults]
        best.secret_paths = list(dict.fromkeys(at for one in rivals for at in one.secret_paths))
        return best

    def _attempts(self, value: Any, options: list[Schema], path: Path) -> list[Repaired]:
        """Where another member may fit, one that does not is read on, for its visits count."""
        mend = self._array if isinstance(value, list) else self._object
        before, self._to_the_end = self._to_the_end, self._to_the_end or len(options) > 1
        attempts = [mend(value, option, path) for option in options]
        self._to_the_end = before
        return attempts

    def _has_enough(self, result: Repaired) -> bool:
        return len(result.faults) >= MAX_FAULTS and not self._to_the_end

    def _tags_match(self, value: dict[str, Any], schema: Schema) -> bool:
        """Whether the constant fields that tell a union's members apart point at this one."""
        return all(
            self._is_choice(value[name], part)
            for name, part in schema.get("properties", {}).items()
            if value.get(name) is not None
        )

    def _array(self, value: list[Any], schema: Schema, path: Path) -> Repaired:
        leading, rest = schema.get("prefixItems", []), schema.get("items")
        if isinstance(rest, list):
            leading, rest = rest, None
        result = Repaired([])
        for index, item in enumerate(value):
            part = leading[index] if index < len(leading) else rest
            if part is not None:
                item = self._mend_member(result, item, part, (*path, index))
            result.value.append(item)
            if result.faults and self._has_enough(result):
                break
        return result

    def _object(self, value: dict[str, Any], schema: Schema, path: Path) -> Repaired:
        properties, required = schema.get("properties", {}), schema.get("required", [])
        result = Repaired({})
        for name, item in value.items():
            part = _schema_of_field(name, schema)
            if part is False:
                if len(result.faults) < MAX_FAULTS:
                    result.faults.append(Fault((*path, name), self._unknown(name, properties)))
            elif (
                item is None
                and name in properties
                and name not in required
                and "null" not in self.admitted(part)
            ):
                result.repairs.append(Fault((*path, name), "null was read as not given"))
            else:
                result.value[name] = self._mend_member(result, item, part, (*path, name))
            if result.faults and self._has_enough(result):
                break
        missing = [name for name in dict.fromkeys(required) if name not in value]
        result.faults += [Fault((*path, name), "is required") for name in missing]
        if self.fill_defaults:
            self._fill_defaults(result.value, properties)
        return result

    def _unknown(self, name: str, properties: Schema) -> str:
        self._suggestions += 1
        if self._suggestions <= _MOST_SUGGESTIONS and (
            close := difflib.get_close_matches(name[:100], properties, n=1)
        ):
            return f"unknown field; did you mean {close[0]}?"
        return f"unknown field; the fields are: {', '.join(properties) or 'none'}"

    def _fill_defaults(self, value: dict[str, Any], properties: Schema) -> None:
        for name, part in properties.items():
            if name in value or "default" not in self.options(part)[0]:
                continue
            default = self.options(part)[0]["default"]
            # Schemas in the wild have defaults that they do not accept, such as null for a string.
            if json_type(default) in self.admitted(part) and self._is_choice(default, part):
                value[name] = copy.deepcopy(default)

    def _is_choice(self, value: Any, schema: Any) -> bool:
        return any(not choices_of(one) or value in choices_of(one) for one in self.options(schema))

    def _convert(self, value: Any, admitted: set[str], path: Path) -> Repaired:
        wanted = " or ".join(sorted(admitted - ({"integer"} if "number" in admitted else set())))
        problem = f"expected {wanted}, got {json_type(value)}"
        converted = _as_scalar(value, admitted)
        if converted is None and isinstance(value, str) and admitted & {"object", "array"}:
            try:
                converted = jsontext.loads(value)
            except jsontext.MalformedJSON as error:
                problem += f" that is not valid JSON ({error})"
        if converted is None or json_type(converted) not in admitted:
            return Repaired(value, faults=[Fault(path, problem)])
        if found := next(jsontext.faults(converted, self.max_depth, path), None):
            return Repaired(value, faults=[found])
        note = f"{json_type(value)} was read as {json_type(converted)}"
        return Repaired(converted, repairs=[Fault(path, note)])


def _as_scalar(value: Any, admitted: set[str]) -> bool | int | float | None:
    if isinstance(value, str):
        text = value.strip()
        if "boolean" in admitted and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if "integer" in admitted and _INTEGER.fullmatch(text):
            return int(text)
        if "integer" not in admitted or not _NUMBER.fullmatch(text):
            return None
        value = float(text)
    if not isinstance(value, float) or not math.isfinite(value):
        return None
    if "number" in admitted:
        return value
    return int(value) if value.is_integer() and abs(value) < _LARGEST_EXACT_FLOAT else None


def _choose(value: str, options: list[Schema], path: Path) -> Repaired:
    """Match a choice that differs only in letter case or surrounding spaces."""
    choices = [choices_of(option) for option in options]
    if not all(choices) or any(value in some for some in choices):
        return Repaired(value)
    near = {
        choice
        for some in choices
        for choice in some
        if isinstance(choice, str) and choice.casefold() == value.strip().casefold()
    }
    if len(near) != 1:
        return Repaired(value)
    return Repaired(near.pop(), repairs=[Fault(path, "was matched to the choice that it spells")])


def _schema_of_field(name: str, schema: Schema) -> Any:
    """The schema that governs a field, or False where the field is unknown."""
    if name in schema.get("properties", {}):
        return schema["properties"][name]
    for pattern, part in schema.get("patternProperties", {}).items():
        try:
            if re.search(pattern, name):
                return part
        except re.error:
            return True  # A pattern that Python cannot read is left to the schema's validator.
    free_form = "properties" not in schema or name in schema.get("required", [])
    return schema.get("additionalProperties", schema.get("unevaluatedProperties", free_form))
