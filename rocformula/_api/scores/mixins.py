"""The public attributes that every result with one score for each subject has."""

from itertools import pairwise
from math import factorial
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy.fit import INDEX_TITLES
from rocformula._api.accuracy.indices import get_index_names, get_pair_names
from rocformula._api.scores.fit import ScoreFit
from rocformula._core.rank_kernel.indices import N_OVERALL
from rocformula._core.rank_kernel.youden import classify_scores
from rocformula._output.formatting import format_probability
from rocformula._output.plotting import scores as score_plots


def get_chance_levels(levels: Any) -> pd.Series:
    """Return each index for an uninformative score."""
    values = np.full(N_OVERALL + len(levels) - 1, 0.5)
    values[0] = 1 / factorial(len(levels))
    return pd.Series(values, index=get_index_names(levels), name="chance")


def compute_frechet_bounds(fit: ScoreFit) -> tuple[float, float]:
    """Return the range in which P_A and P_M confine the HUM."""
    pa, pm = fit.index_components.values[1:N_OVERALL].tolist()
    n_pairs = len(fit.classes) - 1
    return min(max(0.0, n_pairs * pa - (n_pairs - 1)), pm), pm


class IndexMixin:
    """The indices of ``_scores``, whose classes run from the first to the last in `order`."""

    @property
    def _scores(self) -> ScoreFit:
        raise NotImplementedError

    def __repr__(self) -> str:
        values = self._scores.index_components.values
        titles = INDEX_TITLES.values() if self._scores.is_multiclass else ["AUC"]
        indices = ", ".join(
            f"{title} {format_probability(value)}" for title, value in zip(titles, values)
        )
        return f"<{type(self).__name__}: {self._get_repr_prefix()}{indices}>"

    def _get_repr_prefix(self) -> str:
        return ""

    @property
    def order(self) -> list[Any]:
        """The categories, from the lowest score to the highest.

        Examples
        --------
        >>> res.order
        [0, 1, 2]
        """
        return list(self._scores.data.labels.levels)

    @property
    def nobs(self) -> int:
        """The number of rows used, with any that are unverified or censored.

        Examples
        --------
        >>> res.nobs
        255
        """
        return self._scores.data.n_rows

    @property
    def hum(self) -> float:
        """The probability that one random subject from each category is ranked in order.

        Examples
        --------
        >>> res.hum > res.chance.to_dict()["hum"]
        True
        """
        return float(self._scores.index_components.values[0])

    @property
    def pa(self) -> float:
        """P_A, the mean of the AUCs between adjacent categories.

        Examples
        --------
        >>> round(res.pa, 1)
        0.7
        """
        return float(self._scores.index_components.values[1])

    @property
    def pm(self) -> float:
        """P_M, the minimum of the AUCs between adjacent categories.

        Examples
        --------
        >>> res.pm <= res.pa
        True
        """
        return float(self._scores.index_components.values[2])

    @property
    def aucs(self) -> pd.Series:
        """The AUC between each category and the next.

        Examples
        --------
        >>> res.aucs.index.tolist()
        ['0 < 1', '1 < 2']
        """
        values = self._scores.index_components.values[N_OVERALL:]
        return pd.Series(values, index=get_pair_names(self.order), name="auc", copy=True)

    @property
    def chance(self) -> pd.Series:
        """Each index for an uninformative score: 1/M! for the HUM, and 1/2 for the rest.

        Examples
        --------
        >>> res.chance.round(2).tolist()
        [0.17, 0.5, 0.5, 0.5, 0.5]
        """
        return get_chance_levels(self.order)

    @property
    def frechet_bounds(self) -> tuple[float, float]:
        """The range max(0, (M - 1) P_A - (M - 2)) to P_M, in which the HUM must lie.

        Examples
        --------
        >>> lower, upper = res.frechet_bounds
        """
        return compute_frechet_bounds(self._scores)

    @property
    def youden(self) -> float:
        """The Youden index of `classification_table`; chance is 0.

        It is the sum of the M correct classification rates, minus 1, over M - 1.

        Examples
        --------
        >>> res.youden > 0
        True
        """
        return self._scores.youden_index

    def classification_table(self) -> pd.DataFrame:
        """Count subjects by true category (rows) and by predicted category (columns).

        Under cross-validation each fold uses the cut-offs of its training rows, and the cells are
        means over the repeats. Under sampling weights they are totals of the weights.

        Returns
        -------
        DataFrame
            An M x M table, with the categories in `order`.

        Examples
        --------
        >>> res.classification_table().sum(axis=1).round().astype(int).tolist()
        [164, 55, 36]
        """
        rows = pd.Index(self.order, name="true")
        columns = pd.Index(self.order, name="predicted")
        return pd.DataFrame(self._scores.classification_table, rows, columns, copy=True)

    def roc_curves(self) -> pd.DataFrame:
        """Return the ROC curve of each category against the next.

        Returns
        -------
        DataFrame
            The corners of the curves, in the columns ``pair``, ``fpr`` and ``tpr``.

        Examples
        --------
        >>> res.roc_curves()["pair"].unique().tolist()
        ['0 < 1', '1 < 2']
        """
        self._scores.check_has_scores("A ROC curve")
        curves = self._scores.statistics.compute_adjacent_curves()
        names = np.array(get_pair_names(self.order), dtype=object)
        fpr, tpr = np.hstack(curves)
        pairs = names.repeat([curve.shape[1] for curve in curves])
        return pd.DataFrame({"pair": pairs, "fpr": fpr, "tpr": tpr}, copy=False)


class CutoffMixin(IndexMixin):
    """The cut-offs of a score that is the same function for every subject."""

    @property
    def cutoffs(self) -> pd.Series:
        """The M - 1 ordered cut-offs that maximize the generalized Youden index.

        A score beyond a cut-off belongs to the later category. Two equal cut-offs, or an infinite
        one, mean that the index is largest when some category is never predicted.

        Examples
        --------
        >>> res.cutoffs.index.tolist()
        ['0 | 1', '1 | 2']
        """
        boundaries = [f"{low} | {high}" for low, high in pairwise(self.order)]
        return pd.Series(self._scores.sign * self._scores.cutoffs, boundaries, name="cutoff")

    def _classify(self, scores: pd.Series) -> pd.Series:
        fit = self._scores
        codes = np.where(
            scores.isna(), -1, classify_scores(fit.sign * scores.to_numpy(), fit.cutoffs)
        )
        labels = pd.Categorical.from_codes(codes, pd.Index(self.order), ordered=True)
        return pd.Series(labels, index=scores.index, name=fit.data.labels.name)

    def plot_scores(self, *, ax: Axes | None = None) -> Axes:
        """Draw the scores in each category, with the cut-offs.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_scores()
        """
        fit = self._scores
        fit.check_has_scores("A plot")
        sample = fit.data.sample
        names = pd.Index([*self.order, f"({sample.outcome.unknown_label})"])
        labels = pd.Categorical.from_codes(sample.class_codes % len(names), names)
        frame = pd.DataFrame({"category": labels, "score": fit.subject_scores})
        if sample.weights is not None:
            frame["weight"] = sample.weights
        cutoffs = self.cutoffs.to_numpy()
        return score_plots.plot_scores(frame, cutoffs, fit.data.labels.name, fit.score_name, ax)
