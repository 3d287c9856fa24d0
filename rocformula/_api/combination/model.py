"""The model that combines several markers into one score for ordered categories."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd

from rocformula._api.accuracy.indices import OVERALL_INDICES
from rocformula._api.combination.coefficients import get_standardized_params
from rocformula._api.combination.fit import CombinationFit, check_markers_vary
from rocformula._api.combination.keywords import (
    PanelMissing,
    Transform,
    read_area,
    read_max_markers,
    read_transform,
)
from rocformula._api.combination.results import CombinationResults
from rocformula._api.combination.splits import FoldOptions, read_splits
from rocformula._api.options import (
    CombinationCriterion,
    CombinationMethod,
    Correction,
    IndexName,
    Ties,
)
from rocformula._api.scores.fit import order_classes_for_search
from rocformula._api.stacking.entry_points import stack_results
from rocformula._core.batches import run_tasks
from rocformula._core.combination.combination import CombinationOptions
from rocformula._core.combination.fitting import METHODS
from rocformula._core.design.bootstrap import as_seed
from rocformula._core.rank_kernel.ranking import CRITERIA, TIES
from rocformula._core.typing import Seed
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._data.formula.namespace import capture_environment
from rocformula._data.incomplete import drop_incomplete_rows
from rocformula._data.outcomes import OutcomeReader
from rocformula._data.scores import read_panel_arrays, read_panel_formula
from rocformula._data.study import StudyKeywords
from rocformula._data.tables import as_frame, get_name
from rocformula._data.validation import check_unused, is_search, validate_choice, validate_flag

_DEFAULT_METHODS = cast(
    tuple[CombinationMethod, ...], tuple(method for method in METHODS if method != "global")
)


class MarkerCombination:
    """A weighted sum of markers that is optimized for ranking ordered categories.

    Parameters
    ----------
    endog : array_like, shape (n,)
        The category of each subject.
    exog : array_like, shape (n, p)
        The markers, with no intercept.
    order : sequence or "search", optional
        The categories from the lowest score to the highest. Numbers and an ordered Categorical
        need none. With "search", `fit` finds the order together with the coefficients.
    positive : label, optional
        For two categories, the label of the cases, instead of `order`.
    ties : {"fair", "strict"}
        Fair credit is 1/2 for a tied pair and 1/r! for r tied categories. Strict gives none.
    missing : {"drop", "raise", "impute"}
        "drop" omits the rows that lack a value that the panel uses; a marker that is not selected
        costs no row. "impute" fills in each marker's training median, in every fold and in
        `predict`, and drops the rows that lack any other value.
    check_leverage : bool
        Whether to raise if an isolated value of a covariate, such as a missing-value code
        of 999, would dominate the fit. False keeps the row.
    freq_weights : array_like, shape (n,), optional
        Counts. Every result equals that of the data with each row repeated by its count.
    weights : array_like, shape (n,), optional
        Sampling weights, for the fit and for every estimate.
    groups : array_like, shape (n,), optional
        The subject of each row, where there are repeated measures. Folds and resamples keep each
        subject's rows together, and intervals allow for them.
    strata : array_like, shape (n,), optional
        The stratum of each row in a survey. Any `groups` are the sampling units within it.
    adjust : array_like, shape (n, q), optional
        Covariates. Each marker becomes a z-score against the reference category at the same
        covariates, so that the panel gains nothing from them alone.
    reference : label, optional
        The healthy category, for `adjust`. By default it is the first in `order`, or 0 of 0/1.
    verification : array_like, shape (n, r), optional
        If only some subjects had the reference test, the variables that this depended on.
        Unverified rows have a missing category. The score is fitted to the verified rows, weighted
        by the inverse of their probability of verification, which is re-estimated in each fold.
    correction : {"spe", "ipw", "msi", "fi"}, optional
        The estimator of the score's accuracy under `verification`, as in `accuracy`.
    time, horizon, censoring : optional
        A time-to-event outcome, as in `accuracy`, with arrays and one horizon. The censoring model
        is refitted in each fold.

    References
    ----------
    Chen, Y.-H. (2017). Optimal linear combination of biomarkers for multi-category diagnosis.
    Talk at the National University of Singapore.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().query("num < 3")
    >>> model = rf.MarkerCombination(heart["num"], heart[["thalach", "oldpeak"]])
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        order: Any = None,
        *,
        positive: Any = None,
        ties: Ties = "fair",
        missing: PanelMissing = "drop",
        check_leverage: bool = True,
        freq_weights: Any = None,
        weights: Any = None,
        groups: Any = None,
        strata: Any = None,
        adjust: Any = None,
        reference: Any = None,
        verification: Any = None,
        correction: Correction | None = None,
        time: Any = None,
        horizon: Any = None,
        censoring: Any = None,
    ) -> None:
        keywords = StudyKeywords.from_arguments(locals())
        self._initialize(*read_panel_arrays(endog, exog, keywords), keywords, ties, None)

    @classmethod
    @stack_results
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        order: Any = None,
        positive: Any = None,
        ties: Ties = "fair",
        missing: PanelMissing = "drop",
        check_leverage: bool = True,
        freq_weights: Any = None,
        weights: Any = None,
        groups: Any = None,
        strata: Any = None,
        adjust: Any = None,
        reference: Any = None,
        verification: Any = None,
        correction: Correction | None = None,
        time: Any = None,
        horizon: Any = None,
        censoring: Any = None,
        eval_env: Any = 0,
    ) -> Self:
        """Build the model from a formula such as ``"grade ~ m1 + np.log(m2)"``.

        Parameters
        ----------
        formula : str
            A ``.`` stands for every column that no other argument names, so ``"grade ~ . - id"``
            takes all but one of those.
        data : DataFrame
            The table whose columns the other arguments name.
        subset : array_like, optional
            The rows to use, as a mask or as index labels.
        order, positive, ties, missing, check_leverage, reference, correction
            As for the class.
        freq_weights, weights, groups, strata : str or array_like, optional
            As for the class, or the name of a column.
        adjust, verification : str, optional
            As for the class, or a formula such as ``"~ age + sex"``.
        time, horizon, censoring : optional
            As in `accuracy`. With a list of horizons, `fit` returns `StackedResults`.
        eval_env : int or dict
            The namespace of the functions that the formula calls; by default the caller's.

        Returns
        -------
        MarkerCombination
            The model, ready to `fit`.

        Examples
        --------
        >>> model = rf.MarkerCombination.from_formula("num ~ thalach + oldpeak", heart)
        """
        keywords = StudyKeywords.from_arguments(locals())
        frame = as_frame(data)
        namespace = capture_environment(eval_env, reference=1).namespace
        dataset, outcome_reader = read_panel_formula(formula, frame, keywords, namespace)
        model = cls.__new__(cls)
        cls._initialize(model, dataset, outcome_reader, keywords, ties, frame.copy(deep=False))
        return model

    def _initialize(
        self,
        data: Dataset[DesignSpec],
        outcome_reader: OutcomeReader,
        keywords: StudyKeywords,
        ties: str,
        table: pd.DataFrame | None,
    ) -> None:
        self._ties = validate_choice(ties, "ties", TIES)
        self._is_search = is_search(keywords.order)
        self._has_imputation = keywords.missing == "impute"
        self._outcome_reader: OutcomeReader | None = outcome_reader
        self._freq_weights_name = get_name(keywords.freq_weights, "") or None
        check_markers_vary(data)
        self._data = order_classes_for_search(data) if self._is_search else data
        self._table = table
        self._reference = None
        if keywords.adjust is not None:
            self._reference = keywords.read_reference(self._data.labels)

    def __getstate__(self) -> dict[str, Any]:
        # The table's other columns may identify patients, so nothing that has them is pickled.
        data = replace(self._data, table_excerpt=None)
        return vars(self) | {"_data": data, "_table": None, "_outcome_reader": None}

    @property
    def exog_names(self) -> list[str]:
        """The name of each marker.

        Examples
        --------
        >>> model.exog_names
        ['thalach', 'oldpeak']
        """
        return self._data.markers.names

    def fit(
        self,
        method: CombinationMethod = "regularized",
        criterion: CombinationCriterion = "pa",
        *,
        transform: Transform = "default",
        max_markers: int | Literal["auto"] | None = None,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        standardize: bool = True,
        rng: Seed | None = None,
    ) -> CombinationResults:
        """Fit the coefficients of the score.

        Parameters
        ----------
        method : str
            "regularized"
                Shrinkage with automatic tuning, for accuracy on new subjects.
            "normal"
                The optimum for normal markers, with a covariance matrix for each category.
            "step-down", "step-up"
                Markers are added one at a time, best or worst first, each by an exact line search.
            "min-max"
                The best combination of each subject's largest and smallest marker.
            "equal", "best-marker"
                Equal weights, or the best single marker, signed to increase with the categories.
            "global"
                The largest apparent value found over all coefficients. It overfits the most.
                Its score is linear in the markers, so "min-max" can exceed its value.
        criterion : {"pa", "pm", "hum", "pauc"}
            The mean or the minimum of the adjacent AUCs, the HUM, or a partial area.
        transform : {"default", "auto", None}
            "auto" learns a monotone transform of each marker that is not normal within the
            categories, and bounds every marker by its training range. None keeps the score linear
            in the markers. The default is "auto" for "regularized", and None for the others.
        max_markers : int or "auto", optional
            For "regularized" and the stepwise methods, the maximum number of markers; the others
            get the coefficient 0. "auto" finds the number, up to 30, by cross-validation.
        fpr_range, tpr_range : (float, float), optional
            For two categories, where the three indices are all the AUC: maximize only the area
            between these false positive rates, or these sensitivities.
        standardize : bool
            For "min-max" and "equal", False uses the markers in their original units and with
            their original signs.
        rng : int or numpy.random.Generator, optional
            For "global", the seed of its random walks; by default a fixed one.

        Returns
        -------
        CombinationResults
            The fitted score.

        Examples
        --------
        >>> round(model.fit("step-down", "hum").hum, 2)
        0.41
        """
        if not validate_flag(standardize, "standardize") and method not in ("min-max", "equal"):
            raise ValueError(
                f"standardize=False would have no effect on method={method!r}, which does not "
                "depend on the markers' units. It is for 'min-max' and 'equal'."
            )
        if not standardize and read_transform(transform, method):
            raise ValueError(
                "standardize=False keeps the markers in their original units, so it does not "
                "combine with transform='auto'. Remove one of them."
            )
        if method != "global":
            check_unused(f"on method={method!r}, which is not random", rng=rng)
        validate_choice(criterion, "criterion", (*CRITERIA, "pauc"))
        n_classes = self._data.sample.n_classes
        area = read_area(criterion, fpr_range, tpr_range, n_classes, self._is_search)
        options = replace(
            self._build_options(method, "pa" if area else criterion, transform),
            standardize=bool(standardize),
            seed=as_seed(rng),
            max_markers=read_max_markers(max_markers, method),
            area=area,
        )
        return CombinationResults(
            CombinationFit.fit(
                self._data, options, self._table, self._freq_weights_name, self._outcome_reader
            )
        )

    def _build_options(
        self, method: str, criterion: str, transform: Transform
    ) -> CombinationOptions:
        return CombinationOptions(
            validate_choice(method, "method", METHODS),
            validate_choice(criterion, "criterion", CRITERIA),
            self._ties,
            self._is_search,
            reference=self._reference,
            has_transform=read_transform(transform, method),
            has_imputation=self._has_imputation,
        )

    def compare_methods(
        self,
        methods: CombinationMethod | Sequence[CombinationMethod] = _DEFAULT_METHODS,
        criterion: IndexName | Sequence[IndexName] = "pa",
        *,
        transform: Transform = "default",
        validate: bool = True,
        cv: Any = None,
        n_folds: int | None = None,
        n_repeats: int | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Fit several methods, and tabulate their accuracy and their coefficients.

        Parameters
        ----------
        methods : sequence of str
            By default every method of `fit` but "global", which takes over ten times as long to
            validate as all the others together.
        criterion : str or sequence of str
            Each method is fitted for each criterion.
        transform : {"default", "auto", None}
            As in `fit`.
        validate : bool
            Whether to cross-validate every fit, on the same folds.
        cv, n_folds, n_repeats, rng, n_jobs
            As in `CombinationResults.validate`.

        Returns
        -------
        DataFrame
            A row for each method and criterion. The columns come in the groups "validated",
            "apparent", "order" (after a search), "coefficient" and "min-max" (that method's
            two weights). A score has the weight 0 on whatever it does not use.

        Examples
        --------
        >>> table = model.compare_methods(["regularized", "equal"], n_repeats=1)
        """
        folds = FoldOptions(cv, n_folds, n_repeats, rng)
        if not validate_flag(validate, "validate"):
            check_unused("with validate=False", **vars(folds), n_jobs=n_jobs)
        data = self._data
        if not self._has_imputation:
            data = drop_incomplete_rows(data, np.arange(len(self.exog_names)))
        splits = read_splits(data, self._table, folds) if validate else None
        all_options = [
            self._build_options(validate_choice(method, "methods", METHODS), index, transform)
            for method in _as_list(methods, "methods")
            for index in _as_list(criterion, "criterion")
        ]

        def tabulate_method(options: CombinationOptions) -> dict[tuple[str, str], Any]:
            fit = CombinationFit.fit(data, options, self._table)
            fits = {"validated": fit.cross_validate(splits, n_jobs)} if splits else {}
            cells: dict[tuple[str, str], Any] = {
                (heading, name): value
                for heading, scores in {**fits, "apparent": fit.apparent}.items()
                for name, value in zip(OVERALL_INDICES, scores.index_components.values)
            }
            if self._is_search:
                cells["order", ""] = " < ".join(map(str, fit.apparent.data.labels.levels))
            cells |= {("coefficient", name): 0.0 for name in self.exog_names}
            heading = "min-max" if options.method == "min-max" else "coefficient"
            params = get_standardized_params(fit)
            return cells | {(heading, str(name)): weight for name, weight in params.items()}

        keys = [(options.method, options.criterion) for options in all_options]
        rows = run_tasks(tabulate_method, all_options, n_jobs=1, label="Methods")
        table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=["method", "criterion"]))
        table.columns = pd.MultiIndex.from_tuples(map(tuple, table.columns))
        return table.fillna(0.0)


def _as_list(values: str | Sequence[str], name: str) -> list[str]:
    unique_values = [values] if isinstance(values, str) else list(dict.fromkeys(values))
    if not unique_values:
        raise ValueError(f"{name}= is empty.")
    return unique_values
