"""A nonlinear right side: a Python expression in named parameters and columns."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.typing import Floats
from rocformula._data.formula.factors import create_row_dependence_error
from rocformula._data.formula.namespace import DEFAULT_NAMESPACE, Namespace, resolve_names
from rocformula._data.formula.parsing import parse_code, parse_syntax_tree
from rocformula._data.formula.variables import find_compared_values, has_text
from rocformula._data.messages import format_values


@dataclass(frozen=True, eq=False)
class Expression:
    """The mean function ``expression(params, exog)``, where `columns` names those of ``exog``."""

    code: str
    parameters: tuple[str, ...]
    columns: tuple[str, ...]
    namespace: Namespace

    @classmethod
    def parse(
        cls,
        text: str,
        parameters: Sequence[str],
        frame: pd.DataFrame,
        environment: Mapping[str, Any],
    ) -> Expression:
        """Parse `text`, resolving names in `parameters`, `frame` and then `environment`."""
        code = parse_code(text)
        parameters = tuple(parameters)
        if not parameters:
            raise ValueError("start= must name at least one parameter.")
        if unused := [name for name in parameters if name not in code.value_names]:
            raise ValueError(
                f"start= names {format_values(unused)}, which the formula lacks. "
                "Use it in the formula, or remove it from start=."
            )
        if ambiguous := [name for name in parameters if name in frame.columns]:
            raise ValueError(
                f"{format_values(ambiguous)} is both a parameter and a column. "
                "Rename the parameter."
            )
        columns, namespace = resolve_names(code, frame, environment, parameters)
        for name, values in find_compared_values(text, namespace).items():
            if name in columns and has_text(values):
                raise ValueError(
                    f"A nonlinear formula reads {name!r} as numbers, so it cannot compare it with "
                    f"{format_values(values)}. Add a 0/1 indicator column first."
                )
        return cls(text, parameters, columns, namespace)

    def __call__(self, params: Any, exog: Floats) -> Floats:
        """Return the (n,) values, which may be NaN or infinite at an optimizer's trial step."""
        columns = dict(zip(self.columns, exog.T, strict=True))
        value_names = parse_code(self.code).value_names
        variables = {name: columns[name] for name in value_names if name in columns}
        variables.update(
            zip(self.parameters, np.asarray(params), strict=True), Q=columns.__getitem__
        )
        scope = DEFAULT_NAMESPACE | self.namespace | variables
        with np.errstate(all="ignore"):
            return np.asarray(eval(_compile_code(self.code), scope)) * 1.0

    def select_summands(self, parameter: str) -> Expression:
        """Select the summands that contain `parameter`, which preserves the derivative in it."""
        summands = _split_sum(parse_syntax_tree(self.code))
        selected = (text for text in summands if parameter in parse_code(text).value_names)
        return replace(self, code=" ".join(selected))

    def check_evaluation(self, exog: Floats) -> None:
        """Reject an expression that raises, or whose value for one row depends on other rows."""
        params = np.linspace(0.011, 0.019, len(self.parameters))
        extreme_rows = exog[np.concatenate([exog.argmin(axis=0), exog.argmax(axis=0)])]
        try:
            batch_values = self(params, extreme_rows)
            row_values = [self(params, row[None]) for row in extreme_rows]
        except Exception as error:
            raise ValueError(f"Cannot evaluate {self.code}: {error}") from error
        if batch_values.shape != (len(extreme_rows),):
            raise ValueError(f"{self.code} must give one value for each row.")
        if not np.allclose(batch_values, np.ravel(row_values), rtol=1e-9, atol=0, equal_nan=True):
            raise create_row_dependence_error(self.code, None)


def _split_sum(tree: ast.expr) -> list[str]:
    """Return the source of each summand, with its sign."""
    summands = []
    stack = [(tree, False)]
    while stack:
        node, is_negated = stack.pop()
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            stack.append((node.right, is_negated != isinstance(node.op, ast.Sub)))
            stack.append((node.left, is_negated))
        else:
            summands.append(f"{'-' if is_negated else '+'}({ast.unparse(node)})")
    return summands


@lru_cache(maxsize=256)
def _compile_code(code: str) -> CodeType:
    return compile(f"({code})", "<formula>", "eval")
