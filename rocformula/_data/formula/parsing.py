"""Parsing of formulas, of the Python code of their factors, and of linear hypotheses."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd
from patsy import DesignInfo, EvalFactor, PatsyError
from patsy.desc import Evaluator
from patsy.parse_formula import parse_formula

from rocformula._core.typing import Floats
from rocformula._data.limits import MAX_DESIGN_COLUMNS, create_column_limit_error
from rocformula._data.messages import QUOTED_TEXT, format_values, quote_column_name
from rocformula._data.tables import get_column

type Term = tuple[str, ...]  # the code of each factor in an interaction

COMPARISON_METHODS = ("eq", "ne", "isin", "map", "replace")
_DOT_OR_STRING = re.compile(rf"""{QUOTED_TEXT}|(?<![\w.)\]'"])\.(?![\w.])""")


@dataclass(frozen=True)
class ParsedCode:
    """The names that the Python expression of one factor references."""

    text: str
    value_names: tuple[str, ...]  # identifiers that are not called: columns, constants or modules
    function_names: tuple[str, ...]  # identifiers that are called
    quoted_columns: tuple[str, ...]  # columns written as Q("name")
    compared_columns: frozenset[str]  # columns that are an operand of a comparison
    column: str | None  # the column, if it is the entire expression
    categorical_column: str | None  # the column, if the expression is C(column, ...)


def split_formula(formula: Any) -> tuple[str, str]:
    """Split `formula` at the tilde; the left side may be empty."""
    if not isinstance(formula, str):
        raise TypeError(f"A formula is a string such as 'T ~ X', not {type(formula).__name__}.")
    for match in re.finditer(f"{QUOTED_TEXT}|~", formula):
        if match[0] == "~":
            return formula[: match.start()].strip(), formula[match.end() :].strip()
    return "", formula.strip()


def read_right_side(formula: str, keyword: str) -> str:
    """Return the right side of the `formula` in ``keyword=``, which must have no left side."""
    left, right = split_formula(formula)
    if left:
        raise ValueError(f"{keyword}= has no left side: write '~ {right}'.")
    return right


def expand_dot(text: str, frame: pd.DataFrame, excluded: Collection[str]) -> str:
    """Replace ``.`` in a right side by the sum of all columns that are not `excluded`."""
    if not any(match[0] == "." for match in _DOT_OR_STRING.finditer(text)):
        return text
    # Patsy subtracts terms by their source text and ignores any without a match, so normalize it.
    text = re.sub(
        rf"\bQ\(\s*(?:{QUOTED_TEXT})\s*\)",
        lambda match: quote_column_name(parse_code(match[0]).column),
        text,
    )
    subtracted = _find_subtracted_columns(_replace_dot(text, "1"))
    for name in subtracted:
        get_column(frame, name, "The formula subtracts it from '.'.")
    names = [name for name in frame.columns if name not in excluded]
    if invalid_names := [name for name in names if not isinstance(name, str)]:
        raise ValueError(
            f"A '.' needs column names that are strings, not {format_values(invalid_names)}. "
            "Use data.add_prefix('x')."
        )
    if (n_columns := len(set(names) - subtracted)) > MAX_DESIGN_COLUMNS:
        raise create_column_limit_error(f"{n_columns:,}")
    return _replace_dot(text, f"({' + '.join(map(quote_column_name, names)) or 1})")


def _replace_dot(text: str, replacement: str) -> str:
    return _DOT_OR_STRING.sub(lambda match: replacement if match[0] == "." else match[0], text)


def _find_subtracted_columns(text: str) -> set[str]:
    parse_terms(text)  # raises ValueError for invalid syntax, where patsy would raise PatsyError
    queue = [(parse_formula(text), False)]
    names = set()
    for node, is_negated in queue:
        is_minus = node.type == "-"
        queue += [(arg, is_negated or (is_minus and arg is node.args[-1])) for arg in node.args]
        if is_negated and node.type == "PYTHON_EXPR":
            names.add(parse_code(node.token.extra).column)
    return {name for name in names if name is not None}


@lru_cache(maxsize=256)
def parse_left_side(text: str) -> str:
    """Return the normalized code of the left side, which is one Python expression."""
    code = parse_code(text)
    match parse_syntax_tree(text):
        case ast.BinOp(op=ast.Add()) if len(code.value_names + code.quoted_columns) > 1:
            raise ValueError(f"The left side must be one marker. For a sum, write I({text}).")
    return text if code.column else EvalFactor(text).code


@lru_cache(maxsize=256)
def parse_terms(text: str) -> tuple[Term, ...]:
    """Return the terms of a right side, without the intercept."""
    if text in ("", "."):
        raise ValueError("List the columns after the '~', or write '~ 1' if there are none.")
    try:
        tree = parse_formula(text)
        if len(tree.args) > 1:
            raise ValueError(f"A formula has only one '~'. Remove the second, in {text!r:.60}.")
        nodes = [tree]
        for node in nodes:
            nodes.extend(node.args)
        _check_power_operators(nodes, text)
        _check_term_count(nodes)
        terms = _BottomUpEvaluator(nodes).eval(tree, require_evalexpr=False).rhs_termlist
    except PatsyError as error:
        raise ValueError(
            f"Cannot read the formula: {error}\nArithmetic goes inside I(), as in I(age / 10)."
        ) from None
    return tuple(tuple(factor.code for factor in term.factors) for term in terms if term.factors)


class _BottomUpEvaluator(Evaluator):
    """Patsy's evaluator without recursion, whose depth would equal the number of terms in a sum."""

    def __init__(self, nodes: list[Any]) -> None:
        super().__init__()
        self._results: dict[int, Any] = {}
        for node in reversed(nodes[1:]):
            if node.args:
                self._results[id(node)] = self.eval(node)

    def eval(self, tree: Any, require_evalexpr: bool = True) -> Any:
        return self._results.pop(id(tree), None) or super().eval(tree, require_evalexpr)


def _check_power_operators(nodes: list[Any], text: str) -> None:
    for node in nodes:
        if node.type == "**" and node.args[0].type == "PYTHON_EXPR":
            power = text[node.origin.start : node.origin.end]
            raise ValueError(
                f"In a formula, {power} means {node.args[0].token.extra} crossed with itself, "
                f"which adds no term. For the power, write I({power})."
            )


def _check_term_count(nodes: list[Any]) -> None:
    """Reject too many terms before patsy enumerates them. `nodes` are in breadth-first order."""
    counts: dict[int, int] = {}
    for node in reversed(nodes):
        counts[id(node)] = _count_terms(node, [counts[id(arg)] for arg in node.args])
    if counts[id(nodes[0])] > 100 * MAX_DESIGN_COLUMNS:
        raise create_column_limit_error(f"over {MAX_DESIGN_COLUMNS:,}")


def _count_terms(node: Any, operand_counts: list[int]) -> int:
    """Return an upper bound on the number of terms that one operator generates."""
    if node.type == "**" and node.args[1].type == "NUMBER" and node.args[1].token.extra.isdigit():
        exponent = int(node.args[1].token.extra)
        return operand_counts[0] ** min(exponent, operand_counts[0], 20)
    if node.type in ("*", ":"):
        n_main_effects = sum(operand_counts) if node.type == "*" else 0
        return operand_counts[0] * operand_counts[1] + n_main_effects
    return sum(operand_counts) or 1


@lru_cache(maxsize=4096)
def parse_code(text: str) -> ParsedCode:
    """Classify the names in one Python expression."""
    tree = parse_syntax_tree(text)
    nodes = list(ast.walk(tree))
    _check_supported_syntax(nodes, text)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    functions = [call.func for call in calls if isinstance(call.func, ast.Name)]
    values = [node for node in nodes if isinstance(node, ast.Name) and node not in functions]
    values.sort(key=lambda node: node.col_offset)
    operands = _find_comparison_operands(nodes)
    match tree:
        case ast.Call(func=ast.Name(id="C"), args=[argument, *_]):
            categorical_column = get_column_name(argument)
            if any(isinstance(node, ast.Constant) for node in nodes):
                operands.append(argument)
        case _:
            categorical_column = None
    return ParsedCode(
        text=text,
        value_names=tuple(dict.fromkeys(node.id for node in values)),
        function_names=tuple(dict.fromkeys(node.id for node in functions if node.id != "Q")),
        quoted_columns=tuple(dict.fromkeys(filter(None, map(get_column_name, calls)))),
        compared_columns=frozenset(filter(None, map(get_column_name, operands))),
        column=get_column_name(tree),
        categorical_column=categorical_column,
    )


def _find_comparison_operands(nodes: list[ast.AST]) -> list[ast.expr]:
    operands = []
    for node in nodes:
        if isinstance(node, ast.Compare):
            operands += [node.left, *node.comparators]
        elif isinstance(node, ast.Attribute) and node.attr in COMPARISON_METHODS:
            operands.append(node.value)
    return operands


def parse_syntax_tree(text: str) -> ast.expr:
    """Parse one Python expression."""
    try:
        return ast.parse(f"({text})", mode="eval").body
    except SyntaxError:
        raise ValueError(f"Cannot read {text!r} in the formula as a Python expression.") from None


def get_column_name(node: ast.expr) -> str | None:
    """Return the name if `node` is an identifier or ``Q("name")``, and otherwise None."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
        case ast.Call(func=ast.Name(id="Q")):
            raise ValueError("Q() takes a column name in quotes, as in Q('blood pressure').")
    return None


def _check_supported_syntax(nodes: list[ast.AST], text: str) -> None:
    for node in nodes:
        match node:
            case ast.BinOp(op=ast.BitXor()):
                power = re.sub(r"\s*\^\s*", "**", text)
                replacement = f"I({power})" if node is nodes[0] else power
                raise ValueError(
                    f"In {text}, ^ is Python's exclusive or, not a power. Write {replacement}."
                )
            case ast.Lambda() | ast.comprehension():
                raise ValueError(
                    f"A formula cannot contain a lambda or a comprehension, as {text} does. "
                    "Compute it as a column first."
                )


def parse_linear_constraint(names: Sequence[str], hypothesis: Any) -> tuple[Floats, Floats]:
    """Return R of shape (k, len(names)) and r of shape (k,) such that ``R @ params = r``.

    `hypothesis` is anything that statsmodels' tests accept: a string such as ``"X:D = 0, X = 1"``,
    a list of strings, a dict, a matrix R or a pair (R, r).
    """
    try:
        constraint = DesignInfo(list(names)).linear_constraint(hypothesis)
    except PatsyError as error:
        raise ValueError(
            f"Cannot read the hypothesis: {error}\nThe parameters are {format_values(names, 12)}."
        ) from None
    return constraint.coefs, constraint.constants[:, 0]
