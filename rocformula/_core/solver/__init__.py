"""Exact minimizers of the composite check loss; docs/solver.md explains the method.

`linear` and `nonlinear` hold the entry points. `censored` and `gauss_newton` reduce a nonconvex
loss to a sequence of linear problems. `warm_start` and `active_set` reduce each of those to a small
linear program, which `program` solves.

Shapes use n rows, q slopes, M classes, K quantiles, C intercepts (usually M * K), m pairs of row
and intercept, and B weight vectors.
"""

from rocformula._core.solver.linear import solve_linear, solve_replicates
from rocformula._core.solver.loss import QuantileFit
from rocformula._core.solver.nonlinear import solve_nonlinear
from rocformula.exceptions import SolverError

__all__ = ["QuantileFit", "SolverError", "solve_linear", "solve_nonlinear", "solve_replicates"]
