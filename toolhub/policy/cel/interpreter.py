"""Turn the tree of a CEL expression into a Python function of a call's variables.

No CEL library is used, because none for Python can stop an evaluation that has done too much
work, and the compiled ones hold up every other thread while they run.
"""

from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

from toolhub.policy.cel import operators
from toolhub.policy.cel.earlier_values import as_number, as_text, fetched, in_decimal
from toolhub.policy.cel.functions import FUNCTIONS, TYPES
from toolhub.policy.cel.operators import BINARY, truth
from toolhub.policy.cel.syntax import Node
from toolhub.policy.errors import WRONG_TYPE, EvaluationError, shown, suggest
from toolhub.policy.variables import MAPS, VARIABLES, Scope

Code = Callable[[Scope], Any]

MACROS = {"all", "exists", "exists_one", "existsOne", "map", "filter"}
_ARITHMETIC = {"+", "-", "*", "/"}
_STEPS_OF_AN_ERROR = 10


class Program:
    """A compiled tree. Making one raises ValueError, with a remedy, for an undefined name."""

    def __init__(self, tree: Node) -> None:
        self.arguments: set[str] = set()
        """The fields of `args` that it names."""
        self.facts: set[str] = set()
        """The facts that it names."""
        self.reads_history = any(_mentions(tree, "variable", one) for one in ("facts", "earlier"))
        self.faults: list[str] = []
        """Why some parts will fail whenever they are evaluated."""
        self._bound: list[str] = []
        self._steps = 0
        self._knows_types = _mentions(tree, "call", "type")
        self.run = self._compile(tree)

    def _compile(self, node: Node) -> Code:
        self._steps += 1
        path = ".".join(path_of(node))
        if self._knows_types and path in TYPES and path not in self._bound:
            return _constant(TYPES[path])
        match node:
            case Node("literal", value):
                return _constant(value)
            case Node("variable", name):
                return self._variable(name)
            case Node("field", name, (owner,)):
                return self._field(owner, name)
            case Node("operator", "[]", (owner, Node("literal", str(name)))):
                return self._field(owner, name)
            case Node("operator", symbol) if symbol in _ARITHMETIC:
                return self._calculation(node)
            case Node("operator", symbol, operands):
                return _operation(symbol, self._each(operands))
            case Node("call", "has", arguments):
                return self._has(arguments)
            case Node("call", name, arguments) if name in MACROS:
                return self._macro(name, arguments)
            case Node("call", name, arguments):
                return self._call(name, arguments)
            case Node("list", _, items) if all(one.kind == "literal" for one in items):
                return _constant([one.value for one in items])
            case _:
                return self._collection(node)

    def _each(self, nodes: Iterable[Node]) -> list[Code]:
        return [self._compile(node) for node in nodes]

    def _collection(self, node: Node) -> Code:
        parts = self._each(node.children)
        if node.kind == "list":
            return lambda scope: [part(scope) for part in parts]
        self._steps += 3 * len(parts)

        def make_map(scope: Scope) -> Any:
            values = [part(scope) for part in parts]
            return operators.make_map(values[::2], values[1::2], scope.budget)

        return make_map

    def _variable(self, name: str) -> Code:
        if name in self._bound:
            depth = max(at for at, bound in enumerate(self._bound) if bound == name)
            return lambda scope: scope.items[depth]
        if name == "facts":
            raise ValueError("name one fact, as in facts.order")
        if name not in VARIABLES:
            near = suggest(name, [*VARIABLES, "true", "false", "null"])
            raise ValueError(
                f"unknown variable {shown(name)}{near}; there are {', '.join(VARIABLES)}. "
                "An argument is args.NAME, and text goes in quotes"
            )
        return lambda scope: scope.variable(name)

    def _is_read_by_field(self, owner: Node, name: str) -> bool:
        """Return whether this is a variable like `args`, of which only one field is needed."""
        if owner.kind != "variable" or owner.value not in MAPS or owner.value in self._bound:
            return False
        if owner.value == "args":
            self.arguments.add(name)
        return True

    def _is_a_fact(self, owner: Node, name: str) -> bool:
        if owner[:2] != ("variable", "facts") or "facts" in self._bound:
            return False
        self.facts.add(name)
        return True

    def _field(self, owner: Node, name: str) -> Code:
        if self._is_a_fact(owner, name):
            return lambda scope: scope.fact(name)
        if self._is_read_by_field(owner, name):
            return lambda scope: scope.field(owner.value, name)
        mapping = self._compile(owner)
        return lambda scope: select(mapping(scope), name)

    def _has(self, arguments: tuple[Node, ...]) -> Code:
        if [one.kind for one in arguments] != ["field"]:
            raise ValueError("has takes one field, as in has(args.note)")
        [(_, name, (owner,))] = arguments
        if self._is_a_fact(owner, name):  # It is true, or else an error, like any other reading.
            return lambda scope: (scope.fact(name), True)[1]
        if self._is_read_by_field(owner, name):
            return lambda scope: scope.has(owner.value, name)
        mapping = self._compile(owner)
        return lambda scope: name in _as_map(mapping(scope))

    def _calculation(self, root: Node) -> Code:
        """Compile a calculation, turning its integers into doubles if any operand is a double.

        Standard CEL would refuse `2 * 1.5`.
        """
        operands: list[Code] = []

        def combining(node: Node) -> Callable[[list[Any]], Any]:
            self._steps += 2
            if node.kind != "operator" or node.value not in _ARITHMETIC:
                operands.append(self._compile(node))
                return itemgetter(len(operands) - 1)
            operate = _in_decimal(node.value) if self.reads_history else BINARY[node.value]
            left, right = map(combining, node.children)
            return lambda values: operate(left(values), right(values), values[-1])

        combine = combining(root)

        def calculate(scope: Scope) -> Any:
            values = [operand(scope) for operand in operands]
            if self.reads_history:
                values = list(map(as_text if str in map(type, values) else as_number, values))
            if float in map(type, values):
                values = list(map(operators.as_double, values))
            return combine([*values, scope.budget])

        return calculate

    def _call(self, name: str, nodes: tuple[Node, ...]) -> Code:
        if name not in FUNCTIONS:
            known = [*FUNCTIONS, *MACROS, "has"]
            raise ValueError(f"unknown function {shown(name)}{suggest(name, known)}")
        if name in ("sum", "min", "max") and len(nodes) > 1:  # sum(a, b) is sum([a, b]).
            nodes = (Node("list", None, nodes),)
        function, arguments = FUNCTIONS[name], self._each(nodes)
        self._steps += function.steps
        if len(nodes) not in map(len, function.overloads):
            self.faults.append(f"{name} is given the wrong number of arguments")
        elif function.prepare:
            at, prepare = function.prepare
            if at < len(nodes) and nodes[at].kind == "literal" and type(nodes[at].value) is str:
                try:
                    arguments[at] = _constant(prepare(nodes[at].value))
                except EvaluationError as error:
                    self.faults.append(f"{name} cannot use {shown(nodes[at].value)}: {error}")
        if not self.reads_history:
            return lambda scope: function([one(scope) for one in arguments], scope.budget)
        if name == "sum" and arguments:
            return lambda scope: _decimal_sum(arguments[0](scope), scope)
        return lambda scope: function([as_text(one(scope)) for one in arguments], scope.budget)

    def _macro(self, name: str, nodes: tuple[Node, ...]) -> Code:
        if len(nodes) not in ((3, 4) if name == "map" else (3,)) or nodes[1].kind != "variable":
            raise ValueError(f"{name} takes a name and an expression, as in list.{name}(x, x > 0)")
        collection, depth, outside = self._compile(nodes[0]), len(self._bound), self._steps
        self._bound.append(nodes[1].value)
        body = self._each(nodes[2:])
        self._bound.pop()
        steps, self._steps = self._steps - outside + 2, outside + 5

        def each_item(scope: Scope) -> Iterator[Any]:
            for item in operators.items_of(collection(scope), scope.budget):
                scope.budget.spend(steps)
                scope.items[depth] = item
                yield item

        test, result = body[0], body[-1]
        if name in ("all", "exists"):
            return lambda scope: _short_circuit(
                name == "exists", (test for _ in each_item(scope)), scope
            )
        if name == "filter":
            return lambda scope: [item for item in each_item(scope) if truth(test(scope))]
        if name != "map":
            return lambda scope: sum(truth(test(scope)) for _ in each_item(scope)) == 1
        if len(body) == 1:
            return lambda scope: [result(scope) for _ in each_item(scope)]
        return lambda scope: [result(scope) for _ in each_item(scope) if truth(test(scope))]


def path_of(node: Node) -> list[str]:
    """Return the names in an expression that is only `a.b.c`, or [] for any other."""
    if node.kind == "field" and (start := path_of(node.children[0])):
        return [*start, node.value]
    return [node.value] if node.kind == "variable" else []


def select(mapping: Any, name: str) -> Any:
    if name not in _as_map(mapping):
        raise EvaluationError.missing(name)
    return fetched(mapping[name])


def _as_map(value: Any) -> dict[Any, Any]:
    if type(value) is not dict:
        raise EvaluationError(WRONG_TYPE)
    return value


def _mentions(node: Node, kind: str, name: str) -> bool:
    """Return whether the tree has a variable, or a call of a function, with this name."""
    return node[:2] == (kind, name) or any(_mentions(one, kind, name) for one in node.children)


def _in_decimal(symbol: str) -> operators.Operator:
    operate = BINARY[symbol]
    return lambda left, right, budget: in_decimal(
        symbol, [left, right], operate(left, right, budget)
    )


def _decimal_sum(items: Any, scope: Scope) -> Any:
    numbers = list(map(as_number, items)) if type(items) is list else items
    return in_decimal("+", numbers, FUNCTIONS["sum"]([numbers], scope.budget))


def _constant(value: Any) -> Code:
    return lambda scope: value


def _operation(symbol: str, operands: list[Code]) -> Code:
    first, last = operands[0], operands[-1]
    if symbol in ("&&", "||"):
        return lambda scope: _short_circuit(symbol == "||", operands, scope)
    if symbol == "?:":
        return lambda scope: (operands[1] if truth(first(scope)) else last)(scope)
    if symbol == "!":
        return lambda scope: not truth(first(scope))
    if symbol == "negate":
        return lambda scope: operators.negate(as_number(first(scope)))
    operate = BINARY[symbol]
    return lambda scope: operate(first(scope), last(scope), scope.budget)


def _short_circuit(decisive: bool, tests: Iterable[Code], scope: Scope) -> bool:
    """Evaluate `||` if `decisive` is true, or else `&&`. A decisive operand outweighs an error."""
    failure = None
    for test in tests:
        try:
            if truth(test(scope)) is decisive:
                return decisive
        except EvaluationError as error:
            scope.budget.spend(_STEPS_OF_AN_ERROR)
            failure = failure or str(error)
    if failure:
        raise EvaluationError(failure)
    return not decisive
