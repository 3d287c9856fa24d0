"""The coefficients of a fit, with statsmodels' hypothesis tests."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from rocformula._api.regression.rare_levels import MIN_DF
from rocformula._core.inference.hypothesis_tests import compute_wald_test
from rocformula._core.inference.intervals import compute_critical_value
from rocformula._core.typing import Bools, Floats
from rocformula._data.formula.parsing import parse_linear_constraint


class Parameters:
    """Named coefficients, with a covariance that is computed on first use.

    An intercept is infinite if its quantile is beyond a detection limit in every row. It is omitted
    from all but `full_covariance`, `full_std_errs` and `level_df`. A coefficient that depends on a
    rare level has that level's degrees of freedom; below `MIN_DF` its standard error is NaN.
    """

    def __init__(
        self,
        names: Sequence[str],
        values: Floats,
        compute_covariance: Callable[[], Floats],
        df: int,
        compute_level_df: Callable[[], Floats],
    ) -> None:
        self._is_reported = np.isfinite(values)
        self._compute_covariance = compute_covariance
        self._compute_level_df = compute_level_df
        self._df = df
        self.use_t = True
        self.names = list(compress(names, self._is_reported.tolist()))
        self.values = values[self._is_reported]
        if len(set(self.names)) < len(self.names):
            duplicate = max(self.names, key=self.names.count)
            raise ValueError(
                f"The name {duplicate!r} is reserved for an intercept. Rename that slope."
            )

    def replace_covariance(self, covariance: Floats) -> Parameters:
        """Return the reported coefficients with another covariance, whose NaNs are ignored."""
        level_df = self.level_df[self._is_reported]
        compute_covariance = np.nan_to_num(covariance).copy
        replaced = Parameters(self.names, self.values, compute_covariance, self._df, level_df.copy)
        replaced.use_t = self.use_t
        return replaced

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.names, dtype=object)

    @cached_property
    def full_covariance(self) -> Floats:
        """The covariance of all the coefficients."""
        return self._compute_covariance()

    @cached_property
    def level_df(self) -> Floats:
        """The degrees of freedom of all the coefficients; infinite where no level is rare."""
        return self._compute_level_df()

    @property
    def df(self) -> float:
        """The degrees of freedom where no level is rare; infinite for normal theory."""
        return self._df if self.use_t else np.inf

    def compute_df(
        self, is_involved: Bools, indices: Any = slice(None), use_t: bool | None = None
    ) -> Floats:
        """Return the degrees of freedom of estimates, or NaN where they are below `MIN_DF`.

        The last axis of ``is_involved`` marks each estimate's coefficients, among ``indices``.
        """
        min_df = np.where(is_involved, self.level_df[indices], np.inf).min(axis=-1, initial=np.inf)
        df = np.minimum(min_df, self._df) if self._resolve_use_t(use_t) else np.inf
        return np.where(min_df < MIN_DF, np.nan, df)

    def _resolve_use_t(self, use_t: bool | None) -> bool:
        return self.use_t if use_t is None else use_t

    @property
    def _coefficient_df(self) -> Floats:
        return self.compute_df(np.eye(len(self.names), dtype=bool), self._is_reported)

    @property
    def full_std_errs(self) -> Floats:
        """The standard errors of all the coefficients."""
        variances = self.full_covariance.diagonal().clip(0)  # rounding can make a zero negative
        return np.where(self.level_df < MIN_DF, np.nan, np.sqrt(variances))

    @property
    def params(self) -> pd.Series:
        return pd.Series(self.values, self._index, copy=True)

    @property
    def bse(self) -> pd.Series:
        return pd.Series(self.full_std_errs[self._is_reported], self._index)

    @property
    def tvalues(self) -> pd.Series:
        return (self.params / self.bse).where((self.values != 0) | self.bse.isna(), 0.0)

    @property
    def pvalues(self) -> pd.Series:
        return pd.Series(2 * special.stdtr(self._coefficient_df, -self.tvalues.abs()))

    def conf_int(self, alpha: float) -> pd.DataFrame:
        margin = compute_critical_value(alpha, self._coefficient_df) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def cov_params(self, r_matrix: Any, column: Any = None, other: Any = None) -> Any:
        if (other if r_matrix is None else column) is not None:
            raise ValueError("Give column= alone, or r_matrix= with an optional other=.")
        covariance = self.full_covariance[self._is_reported][:, self._is_reported]
        is_rare = np.isnan(self._coefficient_df)
        if r_matrix is not None:
            left = np.asarray(r_matrix)
            right = np.asarray(r_matrix if other is None else other)
            is_undefined = np.logical_or.outer((left != 0) @ is_rare, (right != 0) @ is_rare)
            return np.where(is_undefined, np.nan, left @ covariance @ right.T)[()]
        covariance = np.where(is_rare[:, None] | is_rare, np.nan, covariance)
        frame = pd.DataFrame(covariance, self._index, self._index)
        if column is None:
            return frame
        is_positional = np.asarray(column).dtype.kind in "iu"
        return frame.iloc[column, column] if is_positional else frame.loc[column, column]

    def _evaluate_hypothesis(self, hypothesis: Any) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the effects, their null values, their covariance and their df."""
        matrix, null = parse_linear_constraint(self.names, hypothesis)
        df = self.compute_df(matrix != 0, self._is_reported, use_t=True)
        return matrix @ self.values, null, self.cov_params(matrix), df

    def t_test(self, r_matrix: Any, use_t: bool | None = None) -> ContrastResults:
        effect, null, covariance, effect_df = self._evaluate_hypothesis(r_matrix)
        std_err = np.sqrt(covariance.diagonal().clip(0))
        keywords = {"effect": effect, "sd": std_err, "df_denom": _collapse_df(effect_df)}
        statistic = (effect - null) / np.maximum(std_err, 1e-300)
        if not self._resolve_use_t(use_t):
            return ContrastResults(statistic=statistic, distribution="norm", **keywords)
        return ContrastResults(t=statistic, **keywords)

    def wald_test(
        self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True
    ) -> ContrastResults:
        effect, null, covariance, effect_df = self._evaluate_hypothesis(r_matrix)
        is_testable = not np.isnan(effect_df).any()
        statistic, df = (
            compute_wald_test(effect - null, covariance) if is_testable else (np.nan, len(effect))
        )
        if not df:
            raise ValueError("The sample shows no variation in this, so it cannot be tested.")
        value = statistic if scalar else np.array([[statistic]])
        if not self._resolve_use_t(use_f):
            return ContrastResults(
                chi2=value, df_denom=df, statistic=value, distribution="chi2", distargs=(df,)
            )
        return ContrastResults(
            F=value / df, df_denom=_collapse_df(effect_df.min(keepdims=True)), df_num=df
        )

    def wald_test_terms(
        self,
        term_slices: Mapping[str, slice],
        skip_single: bool,
        extra_constraints: Iterable[tuple[str, Any]] | None,
        combine_terms: Iterable[str] | None,
        scalar: bool,
    ) -> WaldTestResults:
        identity = np.eye(len(self.names))
        matrices = {name: identity[columns] for name, columns in term_slices.items()}
        hypotheses = {
            name: matrix
            for name, matrix in matrices.items()
            if not (skip_single and len(matrix) == 1)
        }
        for substring in combine_terms or ():
            if not (matches := [matrix for name, matrix in matrices.items() if substring in name]):
                raise ValueError(f"No term contains {substring!r}; the terms are {list(matrices)}.")
            label = f"{substring} (all terms)" if substring in hypotheses else substring
            hypotheses[label] = np.vstack(matches)
        hypotheses.update(extra_constraints or ())
        rows = []
        for hypothesis in hypotheses.values():
            test = self.wald_test(hypothesis, scalar=scalar)
            # statsmodels stores the df of a chi-squared test as df_denom.
            df = (test.df_num, test.df_denom) if self.use_t else (test.df_denom,)
            rows.append((test.statistic, float(np.squeeze(test.pvalue)), *df))
        df_columns = ["df_constraint", "df_denom"] if self.use_t else ["df_constraint"]
        table = pd.DataFrame(rows, list(hypotheses), ["statistic", "pvalue", *df_columns])
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)


def _collapse_df(df: Floats) -> Any:
    """Return the degrees of freedom as a scalar if they are all equal. NaN becomes 1."""
    df = np.nan_to_num(df, nan=1)
    if np.ptp(df):
        return df
    return int(df.max()) if df.max().is_integer() else float(df.max())
