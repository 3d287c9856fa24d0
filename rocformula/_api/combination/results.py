"""A fitted combination of markers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy import figures
from rocformula._api.accuracy.fit import INDEX_TITLES
from rocformula._api.accuracy.indices import OVERALL_INDICES
from rocformula._api.combination import coefficients, decisions
from rocformula._api.combination.cross_validation import CrossValidation
from rocformula._api.combination.fit import CombinationComparand, CombinationFit
from rocformula._api.combination.keywords import PanelMissing, check_supports_selection
from rocformula._api.combination.overlap import count_training_rows
from rocformula._api.combination.points import PointsTable, build_points_table
from rocformula._api.combination.splits import FoldOptions
from rocformula._api.combination.summary import (
    BASELINES,
    describe_area,
    summarize_combination,
    tabulate_validated_indices,
)
from rocformula._api.comparison.differences import ComparisonRequest, compare_results, get_comparand
from rocformula._api.options import Alternative, Correction, ValidatedIndex
from rocformula._api.predictions.results import PredictionResults
from rocformula._api.scores.fit import ScoreFit, ScoreOptions
from rocformula._api.scores.mixins import CutoffMixin
from rocformula._api.scores.results import AccuracyResults
from rocformula._api.stacking.entry_points import capture_user_namespace
from rocformula._core.batches import track_progress
from rocformula._core.design.bootstrap import DEFAULT_SEED, read_bootstrap_options
from rocformula._core.inference.intervals import check_alpha
from rocformula._core.typing import Floats, Seed
from rocformula._data.probabilities import read_class_prevalence
from rocformula._data.scores import read_cohort
from rocformula._data.study import StudyKeywords
from rocformula._data.validation import check_unused, validate_choice, validate_count
from rocformula._output.plotting import scores as score_plots
from rocformula._output.summary import Summary
from rocformula._saving import Saveable
from rocformula.exceptions import DataRemovedError, TooFewSubjectsError

_DEFAULT_REPLICATES = 200
_DEFAULT_MAX_SIZE = 10


class CombinationResults(Saveable, CutoffMixin):
    """A fitted score, from `MarkerCombination.fit`.

    `hum`, `pa`, `pm`, `aucs`, the classification table and the plots are apparent: they describe
    the subjects that the score was fitted to, and are optimistic. `validate` gives the accuracy on
    new subjects, with ``auc``, ``roc``, ``threshold`` and the other accuracy methods.

    After `remove_data` the coefficients, the predictions, the cut-offs, the apparent indices and
    external validation remain, with any cross-validation or bootstrap that was already run.

    Parameters
    ----------
    fit : CombinationFit
        The internal state, which `MarkerCombination.fit` supplies.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().query("num < 3")
    >>> res = rf.MarkerCombination.from_formula("num ~ thalach + oldpeak", heart).fit()
    """

    __result_kind__ = "marker-combination"

    def __init__(self, fit: CombinationFit) -> None:
        self._fit = fit

    def __saved_state__(self) -> CombinationFit:
        return self._fit

    def __comparand__(self) -> CombinationComparand:
        return CombinationComparand(self._fit)

    @property
    def _scores(self) -> ScoreFit:
        return self._fit.apparent

    def _get_repr_prefix(self) -> str:
        return f"{self.method}, apparent "

    @property
    def method(self) -> str:
        """The method of the fit.

        Examples
        --------
        >>> res.method
        'regularized'
        """
        return self._fit.options.method

    @property
    def criterion(self) -> str:
        """The criterion of the fit; "pauc" for a partial area.

        Examples
        --------
        >>> res.criterion
        'pa'
        """
        return "pauc" if self._fit.options.area else self._fit.options.criterion

    @property
    def pauc(self) -> float:
        """The apparent partial area, for a fit with ``fpr_range=`` or ``tpr_range=``.

        Examples
        --------
        >>> binary = heart.query("num < 2")
        >>> model = rf.MarkerCombination.from_formula("num ~ thalach + oldpeak", binary)
        >>> round(model.fit(fpr_range=(0, 0.2)).pauc, 2)
        0.06
        """
        if self._fit.apparent_area is None:
            raise AttributeError("There is no partial area. Fit with fpr_range= or tpr_range=.")
        return self._fit.apparent_area

    @property
    def selected(self) -> list[str]:
        """The markers in the panel; after ``max_markers=``, in the order of their selection.

        Examples
        --------
        >>> res.selected
        ['thalach', 'oldpeak']
        """
        names = self._fit.data.markers.names
        selected = self._fit.combination.selected
        return names if selected is None else [names[j] for j in selected]

    @property
    def reference(self) -> Any:
        """Under ``adjust=``, the category that the markers are measured against; else None.

        Examples
        --------
        >>> print(res.reference)
        None
        """
        return self._fit.reference

    @property
    def norms(self) -> pd.DataFrame:
        """Under ``adjust=``, how each marker x becomes z = (transform - mean) / exp(log_sd).

        The columns are the ``transform``, and the coefficients of the other two in the covariates.

        Examples
        --------
        >>> model = rf.MarkerCombination.from_formula("num ~ thalach", heart, adjust="~ age")
        >>> model.fit().norms.columns.tolist()
        ['transform', 'mean[Intercept]', 'mean[age]', 'log_sd[Intercept]']
        """
        data = self._fit.data
        adjustment = self._fit.combination.adjustment
        if adjustment is None:
            raise AttributeError("The markers were not adjusted. Build the model with adjust=.")
        return coefficients.tabulate_norms(adjustment, data.markers.names, data.design.names)

    @property
    def params(self) -> pd.Series:
        """The coefficients of the standardized markers, after any transform, at unit length.

        For "min-max" they are those of each subject's ``max`` and ``min`` marker.

        Examples
        --------
        >>> res.params.round(2).tolist()
        [-0.81, 0.59]
        """
        return coefficients.get_standardized_params(self._fit)

    @property
    def scaling(self) -> pd.DataFrame:
        """The ``center`` and ``scale`` that standardize each marker, and min-max's ``sign``.

        They apply after any transform. Under ``missing="impute"``, ``fill_value`` replaces NaN.

        Examples
        --------
        >>> res.scaling["center"].round().tolist()
        [138.0, 1.0]
        """
        combination = self._fit.combination
        columns = {"center": combination.center, "scale": combination.scale}
        if combination.signs is not None:
            columns["sign"] = combination.signs
        if combination.fill_values is not None:
            columns["fill_value"] = combination.fill_values
        return pd.DataFrame(columns, self._fit.data.markers.names)

    @property
    def raw_params(self) -> pd.Series:
        """The ``Intercept`` and the coefficients that give the same score from raw markers.

        Only a linear score has them. Under ``adjust=`` they are those of each marker's z-score, and
        then of the covariates.

        Examples
        --------
        >>> model = rf.MarkerCombination.from_formula("num ~ thalach + oldpeak", heart)
        >>> model.fit(transform=None).raw_params.round(2).tolist()
        [4.69, -0.03, 0.67]
        """
        if self._fit.combination.signs is not None:
            raise AttributeError(
                "A min-max score is not linear in the markers, so it has no raw_params. "
                "See params, scaling and equation()."
            )
        if self._fit.combination.transform is not None:
            raise AttributeError(
                "Under transform='auto' the score is not linear in the markers, so it has no "
                "raw_params. Use equation() or get_points_table(), or fit(transform=None)."
            )
        return coefficients.compute_raw_params(self._fit)

    def equation(self) -> str:
        """Format the score as a formula in the markers' units.

        Returns
        -------
        str
            An equation that reproduces the score to about five decimals. Each segment of a
            transform is a term in ``x.clip(low, high)``, and an imputation is ``x.fillna(value)``.

        Examples
        --------
        >>> bool((heart.eval(res.equation())["score"] - res.predict()).abs().max() < 1e-5)
        True
        """
        return coefficients.format_equation(self._fit)

    def get_points_table(self, *, prevalence: Any = None) -> PointsTable:
        """Convert the score to points for each marker, and total points to probabilities.

        Every marker starts at 0 points, and the one with the largest effect ends at 100. With
        linear interpolation, the tables reproduce `predict_proba` to about 0.001.

        Parameters
        ----------
        prevalence : sequence or dict, optional
            As in `predict_proba`.

        Returns
        -------
        PointsTable
            The DataFrames ``points`` and ``probabilities``. It prints both, and has ``summary``.

        Examples
        --------
        >>> points, probabilities = res.get_points_table()
        >>> points.columns.tolist(), points["points"].max().item()
        (['marker', 'value', 'points'], 100.0)
        """
        return build_points_table(self._fit, self._read_prevalence(prevalence))

    def _read_prevalence(self, prevalence: Any) -> Floats | None:
        labels = self._scores.data.labels
        return None if prevalence is None else read_class_prevalence(prevalence, labels)

    @property
    def redundant(self) -> list[str]:
        """The markers that are constant, or linear combinations of earlier ones.

        If there are any, other coefficients give the same score.

        Examples
        --------
        >>> res.redundant
        []
        """
        return list(self._fit.redundant)

    def predict(self, new_data: Any = None) -> pd.Series:
        """Compute the combined score.

        Parameters
        ----------
        new_data : DataFrame or array_like, optional
            Rows of the `selected` markers and any covariates, which in a matrix come last. By
            default, the subjects of the fit.

        Returns
        -------
        Series
            The score of each row, or NaN if it has a missing value that is not imputed.

        Warns
        -----
        RuntimeWarning
            If a value is far outside its column's range in the training data.

        Examples
        --------
        >>> res.predict({"thalach": [120], "oldpeak": [2]}).round(1).tolist()
        [1.7]
        """
        if new_data is None:
            data = self._scores.data
            data.check_has_rows("predict() without new_data")
            return pd.Series(data.sample.marker, index=data.index, name="score", copy=True)
        frame = self._fit.read_new_rows(new_data)
        return pd.Series(self._fit.predict_scores(frame), index=frame.index, name="score")

    def predict_category(self, new_data: Any = None) -> pd.Series:
        """Classify subjects by their score and the `cutoffs`.

        Parameters
        ----------
        new_data : DataFrame or array_like, optional
            As in `predict`.

        Returns
        -------
        Series
            An ordered Categorical, which is NaN for a row that has no score.

        Examples
        --------
        >>> res.predict_category({"thalach": [120], "oldpeak": [2]}).tolist()
        [2]
        """
        return self._classify(self.predict(new_data))

    def predict_proba(self, new_data: Any = None, *, prevalence: Any = None) -> pd.DataFrame:
        """Estimate the probability of each category, given the score.

        The link from score to probability is fitted to out-of-fold scores, so an overfitted
        panel predicts approximately the prevalence for every subject.

        Parameters
        ----------
        new_data : DataFrame or array_like, optional
            As in `predict`.
        prevalence : sequence or dict, optional
            Each category's proportion of the population, in `order` or by label; by default the
            sample's. With two categories, one number is the proportion of the higher.

        Returns
        -------
        DataFrame
            A column for each category.

        Examples
        --------
        >>> new = {"thalach": [120], "oldpeak": [2]}
        >>> res.predict_proba(new, prevalence=[0.9, 0.07, 0.03]).round(1).to_numpy().tolist()
        [[0.7, 0.2, 0.2]]
        """
        labels = self._scores.data.labels
        prior = self._read_prevalence(prevalence)
        scores = self.predict(new_data)
        probabilities = self._fit.get_risk_model().compute_probabilities(scores.to_numpy(), prior)
        return pd.DataFrame(probabilities, scores.index, pd.Index(self.order, name=labels.name))

    @overload
    def validate(
        self,
        *,
        cv: Any = ...,
        n_folds: int | None = ...,
        n_repeats: int | None = ...,
        rng: Seed | None = ...,
        n_jobs: int | None = ...,
    ) -> CrossValidation: ...

    @overload
    def validate(
        self,
        new_data: Any,
        category: Any = ...,
        *,
        missing: PanelMissing | None = ...,
        weights: Any = ...,
        freq_weights: Any = ...,
        groups: Any = ...,
        strata: Any = ...,
        verification: Any = ...,
        correction: Correction | None = ...,
        time: Any = ...,
        censoring: Any = ...,
    ) -> AccuracyResults: ...

    def validate(
        self,
        new_data: Any = None,
        category: Any = None,
        *,
        missing: PanelMissing | None = None,
        weights: Any = None,
        freq_weights: Any = None,
        groups: Any = None,
        strata: Any = None,
        verification: Any = None,
        correction: Correction | None = None,
        time: Any = None,
        censoring: Any = None,
        cv: Any = None,
        n_folds: int | None = None,
        n_repeats: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> CrossValidation | AccuracyResults:
        """Estimate the accuracy on new subjects, by cross-validation or on an external cohort.

        Cross-validation repeats the whole procedure in each training part: the adjustment, the
        imputation, the transforms, the selection, the tuning, the cut-offs and, under
        ``order="search"``, the order. A cluster of ``groups=`` is never split.

        Parameters
        ----------
        new_data : DataFrame or array_like, optional
            An external cohort, which is scored and classified without refitting. If it
            repeats rows of the training data, its summary says so.
        category : array_like, optional
            Its true categories, if they are not a column of `new_data`.
        missing : {"drop", "raise", "impute"}, optional
            How to handle its incomplete rows. By default they are imputed if the fit imputes, and
            otherwise dropped and counted.
        weights, freq_weights, groups, strata, verification, correction : optional
            Its design, as in `accuracy`. Columns named like the fit's `weights`, `freq_weights` and
            `groups` are used by default.
        time, censoring : optional
            For a time-to-event outcome, as in `accuracy`; by default those of the fit. The
            censoring model is fitted to the cohort.
        cv : splitter, str, array_like or iterable, optional
            Custom splits instead of stratified folds. A scikit-learn splitter gets the complete
            rows, or the clusters if it would split one. A column of sites, or its name, leaves out
            each site in turn. (train, test) pairs are positions in the table. A number is
            `n_folds`.
        n_folds : int, optional
            By default 5, or the size of the smallest category if that is less.
        n_repeats : int, optional
            By default 5, falling to 1 as the sample grows from 1,000 to 2,500 subjects.
        rng : int or numpy.random.Generator, optional
            The seed of the folds; by default a fixed one.
        n_jobs : int, optional
            The number of joblib workers. The result does not depend on it.

        Returns
        -------
        CrossValidation or AccuracyResults
            The second for an external cohort. Both have `auc`, `roc`, `threshold`, `hum`,
            `conf_int`, `classification_table` and `summary`. The first has out-of-fold `scores`.

        Examples
        --------
        >>> round(res.validate(n_folds=10, n_repeats=1).hum, 2)
        0.39
        """
        default_missing = "impute" if self._fit.options.has_imputation else "drop"
        keywords = StudyKeywords.from_arguments(locals() | {"missing": missing or default_missing})
        fit = self._fit
        folds = FoldOptions(cv, n_folds, n_repeats, rng)
        if new_data is None:
            check_unused(
                "without new_data", **vars(keywords) | {"category": category, "missing": missing}
            )
            return CrossValidation(fit.cross_validate(fit.read_splits(folds), n_jobs))
        check_unused("on an external cohort", **vars(folds), n_jobs=n_jobs)
        if missing == "impute" != default_missing:
            raise ValueError(
                "missing='impute' needs the medians of the training data. Pass it to "
                "MarkerCombination, and fit again."
            )
        frame = fit.read_new_rows(new_data)
        is_unlabeled = not isinstance(new_data, pd.DataFrame | pd.Series)
        if isinstance(category, pd.Series) and is_unlabeled and len(category) == len(frame):
            frame = frame.set_axis(category.index)
        training = replace(fit.data, markers=fit.used_design)
        namespace = capture_user_namespace()
        cohort = read_cohort(training, frame, category, keywords, namespace, fit.freq_weights_name)
        fit.check_ranges(cohort.sample.values, cohort.sample.exog)
        options = ScoreOptions(fit.options.ties, fixed_cutoffs=fit.apparent.cutoffs)
        external = ScoreFit(fit.score_dataset(cohort), options)
        external.options = replace(
            options, n_training_rows=count_training_rows(fit, cohort, external)
        )
        return AccuracyResults(external)

    def validate_sizes(
        self,
        sizes: Sequence[int] | None = None,
        *,
        index: ValidatedIndex | None = None,
        alpha: float = 0.05,
        cv: Any = None,
        n_folds: int | None = None,
        n_repeats: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Cross-validate the method at each panel size, with the selection redone in each fold.

        The largest of these estimates is optimistic, since it is itself selected. To include the
        choice of size in the validation, fit with ``max_markers="auto"``.

        Parameters
        ----------
        sizes : sequence of int, optional
            By default 1 to 10, or to two more than a larger selected panel has.
        index : {"hum", "pa", "pm", "pauc"}, optional
            By default the partial area if that is the criterion, and otherwise the HUM.
        alpha : float
            One minus the confidence level.
        cv, n_folds, n_repeats, rng, n_jobs
            As in `validate`. All sizes share the folds.

        Returns
        -------
        DataFrame
            ``size``, ``estimate``, ``std_err``, ``ci_lower`` and ``ci_upper``.

        Examples
        --------
        >>> res.validate_sizes(n_repeats=1)["size"].tolist()
        [1, 2]
        """
        fit = self._fit
        check_supports_selection(self.method)
        check_alpha(alpha)
        name = self._read_index(index)
        n_markers = len(fit.combination.scale)
        if sizes is None:
            max_size = max(
                _DEFAULT_MAX_SIZE, len(self.selected) + 2 if fit.options.max_markers else 0
            )
            grid = np.linspace(1, min(max_size, n_markers), 2 * _DEFAULT_MAX_SIZE)
            sizes = grid.round().astype(int).tolist()
        requested = sizes if isinstance(sizes, range) else np.ravel(sizes).tolist()
        sizes = sorted({validate_count(size, "sizes", 1, n_markers) for size in requested})
        if not sizes:
            raise ValueError("sizes= is empty.")
        folds = FoldOptions(cv, n_folds, n_repeats, rng)
        splits = fit.read_splits(folds, replace(fit.options, max_markers=n_markers))
        rows = {}
        for size in track_progress(sizes, "Sizes"):
            options = replace(fit.options, max_markers=size)
            variant = "" if options == fit.options else f"size {size}"
            validated = fit.cross_validate(splits, n_jobs, variant, options)
            rows[size] = tabulate_validated_indices(validated, alpha).loc[name]
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("size").reset_index()

    def _read_index(self, index: str | None) -> str:
        names = ("pauc", *OVERALL_INDICES) if self._fit.options.area else OVERALL_INDICES
        return names[0] if index is None else validate_choice(index, "index", names)

    def compare(
        self,
        other: Any,
        *,
        paired: bool = True,
        alternative: Alternative | None = None,
        margin: float = 0.0,
        alpha: float = 0.05,
        cv: Any = None,
        n_folds: int | None = None,
        n_repeats: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Estimate and test this panel's validated accuracy minus another result's.

        Parameters
        ----------
        other : result
            For the same categories: another fitted combination, or any result that
            `AccuracyResults.compare` takes.
        paired : bool
            Refit both on the same folds of the subjects that they share, who are paired by their
            index. Pass False for independent samples.
        alternative : {"two-sided", "larger", "smaller"}, optional
            By default two-sided. But if one panel has all of the other's markers and more, only
            their added value counts: where the larger panel does worse, the p-value is 1.
        margin : float
            The difference to test against, as in `AccuracyResults.compare`.
        alpha : float
            One minus the confidence level.
        cv, n_folds, n_repeats, rng, n_jobs
            As in `validate`.

        Returns
        -------
        DataFrame
            As from `AccuracyResults.compare`.

        Examples
        --------
        >>> smaller = rf.MarkerCombination.from_formula("num ~ thalach", heart).fit()
        >>> res.compare(smaller).loc["hum", ["estimate", "pvalue"]].round(2).tolist()
        [0.07, 0.04]
        """
        request = ComparisonRequest.from_keywords(
            paired=paired, alternative=alternative, margin=margin, alpha=alpha
        )
        first = CombinationComparand(self._fit, FoldOptions(cv, n_folds, n_repeats, rng), n_jobs)
        second = get_comparand(other)
        if isinstance(second, CombinationComparand):
            second = replace(first, fit=second.fit)
        return compare_results(first, second, None, request)

    def validate_predictions(
        self,
        new_data: Any = None,
        category: Any = None,
        *,
        prevalence: Any = None,
        cv: Any = None,
        n_folds: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> PredictionResults:
        """Validate `predict_proba`: its calibration, Brier score and net benefit on new subjects.

        Without `new_data`, both the score and its probabilities are refitted in each training set
        of one cross-validation.

        Parameters
        ----------
        new_data, category : optional
            An external cohort, as in `validate`. To give it a design of its own, pass its
            `predict_proba` to the function `validate_predictions`.
        prevalence : sequence or dict, optional
            For case-control data, as in `predict_proba`. The measures are weighted to it.
        cv, n_folds, rng, n_jobs
            As in `validate`.

        Returns
        -------
        PredictionResults
            It has ``get_metrics``, ``get_net_benefit``, ``plot_calibration`` and
            ``plot_decision_curve``.

        Examples
        --------
        >>> res.validate_predictions().get_net_benefit(0.3)["at_least"].tolist()
        [1, 2]
        """
        if isinstance(new_data, int):
            raise TypeError(f"new_data={new_data} is not a table. For bins, pass n_bins=.")
        cohort = None
        if new_data is not None or category is not None:
            options: dict[str, Any] = {"cv": cv, "n_folds": n_folds, "rng": rng, "n_jobs": n_jobs}
            cohort = self.validate(new_data, category, **options).__saved_state__()
        folds = FoldOptions(cv, n_folds, None, rng)
        prior = self._read_prevalence(prevalence)
        return decisions.validate_probabilities(self._fit, cohort, prior, folds, n_jobs)

    def calibration(
        self,
        new_data: Any = None,
        *,
        n_bins: int | None = None,
        alpha: float = 0.05,
        cv: Any = None,
        n_folds: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Compare the probabilities of `validate_predictions` with observed proportions.

        Parameters
        ----------
        new_data, cv, n_folds, rng, n_jobs
            As in `validate_predictions`.
        n_bins, alpha
            As in `PredictionResults.calibration`.

        Returns
        -------
        DataFrame
            As from `PredictionResults.calibration`.

        Examples
        --------
        >>> res.calibration(n_bins=4).shape
        (12, 7)
        """
        check_alpha(alpha)
        result = self.validate_predictions(new_data, cv=cv, n_folds=n_folds, rng=rng, n_jobs=n_jobs)
        return result.calibration(n_bins, alpha=alpha)

    def cutoff_intervals(
        self,
        alpha: float = 0.05,
        *,
        n_boot: int = 1_000,
        rng: Seed = DEFAULT_SEED,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Compute bootstrap intervals for the optimal cut-offs of this fitted score.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        n_boot, rng, n_jobs
            As in `cov_params`.

        Returns
        -------
        DataFrame
            The `cutoffs`, with the columns of `conf_int`. Each interval spans those from the
            apparent and from the out-of-fold scores.

        Examples
        --------
        >>> res.cutoff_intervals(n_boot=100).index.tolist()
        ['0 | 1', '1 | 2']
        """
        check_alpha(alpha)
        options = read_bootstrap_options(n_boot, rng, n_jobs)
        replicates = decisions.bootstrap_all_cutoffs(self._fit, options)
        return decisions.tabulate_percentiles(self.cutoffs, replicates, alpha)

    def grey_zone(self, sensitivity: float = 0.9, specificity: float = 0.9) -> pd.DataFrame:
        """Estimate rule-out and rule-in cut-offs, with the gray zone between them.

        Each boundary separates all categories above it from all below. The cut-offs are estimated
        from out-of-fold scores, so that they reach the target rates on new subjects.

        Parameters
        ----------
        sensitivity : float
            The minimum proportion of subjects above the boundary who are not ruled out.
        specificity : float
            The minimum proportion of subjects below it who are not ruled in.

        Returns
        -------
        DataFrame
            A score up to ``rule_out`` rules out, and one above ``rule_in`` rules in. They are equal
            if one cut-off meets both targets. ``sensitivity`` and ``specificity`` are the achieved
            rates, and ``grey`` is the proportion of subjects between the cut-offs.

        Examples
        --------
        >>> res.grey_zone()["grey"].round(1).tolist()
        [0.5, 0.5]
        """
        return decisions.tabulate_gray_zones(
            self._fit, self.cutoffs.index, sensitivity, specificity
        )

    def cov_params(
        self,
        *,
        n_boot: int = _DEFAULT_REPLICATES,
        rng: Seed = DEFAULT_SEED,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Estimate the covariance of `params` by the bootstrap.

        Subjects, or clusters, are resampled within their categories, and the whole procedure is
        repeated.

        Parameters
        ----------
        n_boot : int
            The number of resamples.
        rng : int or numpy.random.Generator
            The seed of the resamples.
        n_jobs : int, optional
            The number of joblib workers. The result does not depend on it.

        Returns
        -------
        DataFrame
            A row and a column for each coefficient.

        Examples
        --------
        >>> res.cov_params(n_boot=20).shape
        (2, 2)
        """
        replicates = self._fit.bootstrap_coefficients(read_bootstrap_options(n_boot, rng, n_jobs))
        names = self.params.index
        return pd.DataFrame(np.atleast_2d(np.cov(replicates, rowvar=False)), names, names)

    @property
    def bse(self) -> pd.Series:
        """The bootstrap standard errors of `params`, computed on first use.

        Examples
        --------
        >>> res.bse.round(2).tolist()
        [0.13, 0.17]
        """
        return self.conf_int()["std_err"]

    def conf_int(
        self,
        alpha: float = 0.05,
        *,
        n_boot: int = _DEFAULT_REPLICATES,
        rng: Seed = DEFAULT_SEED,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Compute bootstrap percentile intervals for `params`.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        n_boot, rng, n_jobs
            As in `cov_params`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``ci_lower`` and ``ci_upper`` for each coefficient. For
            intervals of the accuracy, see `validate`.

        Examples
        --------
        >>> table = res.conf_int(n_boot=20)
        """
        check_alpha(alpha)
        replicates = self._fit.bootstrap_coefficients(read_bootstrap_options(n_boot, rng, n_jobs))
        return decisions.tabulate_percentiles(self.params, [replicates], alpha)

    def summary(
        self,
        alpha: float = 0.05,
        *,
        cv: Any = None,
        n_folds: int | None = None,
        n_repeats: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> Summary:
        """Summarize the validated and the apparent accuracy, the score and its cut-offs.

        This cross-validates the fit, the best single marker and equal weights on the same folds,
        and caches the results.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        cv, n_folds, n_repeats, rng, n_jobs
            As in `validate`.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> latex = res.summary(n_repeats=1).as_latex()
        """
        check_alpha(alpha)
        fit = self._fit
        validations = {}
        omission = ""
        try:
            splits = fit.read_splits(FoldOptions(cv, n_folds, n_repeats, rng))
            validations[""] = fit.cross_validate(splits, n_jobs)
            for method in BASELINES:
                options = fit.get_baseline_options(method)
                validations[method] = fit.cross_validate(splits, n_jobs, method, options)
        except (TooFewSubjectsError, DataRemovedError) as error:
            omission = str(error)
        return summarize_combination(fit, validations, omission, alpha)

    def _build_preview(self) -> Summary:
        omission = "Call summary() for its accuracy on new subjects."
        return summarize_combination(self._fit, {}, omission, 0.05)

    def plot_roc(
        self,
        *,
        cutoff: Any = None,
        label: str | None = None,
        ax: Axes | None = None,
        **line_properties: Any,
    ) -> Axes:
        """Draw the apparent ROC curve of each category against the next.

        Parameters
        ----------
        cutoff, label, **line_properties
            As in `AccuracyResults.plot_roc`.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_roc()
        """
        return figures.plot_roc(
            self._scores,
            at=None,
            interval=None,
            label=label,
            references=[],
            alpha=0.05,
            ax=ax,
            cutoff=cutoff,
            properties=line_properties,
        )

    def plot_surface(self, *, ax: Axes | None = None) -> Axes:
        """Draw the apparent ROC surface of three categories, whose volume is the HUM.

        Parameters
        ----------
        ax : mpl_toolkits.mplot3d.Axes3D, optional
            By default, those of a new figure.

        Returns
        -------
        mpl_toolkits.mplot3d.Axes3D
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_surface()
        """
        return figures.plot_surface(self._scores, None, ax)

    def plot_sizes(
        self,
        sizes: Sequence[int] | None = None,
        *,
        index: ValidatedIndex | None = None,
        alpha: float = 0.05,
        cv: Any = None,
        n_folds: int | None = None,
        n_repeats: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the validated accuracy against the size of the panel.

        Parameters
        ----------
        sizes, index, alpha, cv, n_folds, n_repeats, rng, n_jobs
            As in `validate_sizes`.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_sizes(n_repeats=1)
        """
        folds = vars(FoldOptions(cv, n_folds, n_repeats, rng))
        table = self.validate_sizes(sizes, index=index, alpha=alpha, n_jobs=n_jobs, **folds)
        name = self._read_index(index)
        area = self._fit.options.area
        if area and name == "pauc":
            title = describe_area(area)
            chance = area.chance * area.width
        else:
            title = INDEX_TITLES[name] if len(self.order) > 2 else "AUC"
            chance = self.chance[name]
        return score_plots.plot_sizes(table, title, chance, len(self.selected), ax)

    def plot_calibration(
        self,
        new_data: Any = None,
        *,
        n_bins: int | None = None,
        alpha: float = 0.05,
        cv: Any = None,
        n_folds: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the calibration of each category, or of the higher one if there are two.

        Parameters
        ----------
        new_data, n_bins, alpha, cv, n_folds, rng, n_jobs
            As in `calibration`.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_calibration()
        """
        check_alpha(alpha)
        result = self.validate_predictions(new_data, cv=cv, n_folds=n_folds, rng=rng, n_jobs=n_jobs)
        return result.plot_calibration(n_bins, alpha=alpha, ax=ax)

    def remove_data(self) -> None:
        """Drop each subject's markers, score, category and index label, in place.

        Examples
        --------
        >>> res.remove_data()
        """
        self._fit = self._fit.drop_rows()
