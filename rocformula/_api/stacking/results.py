"""The models and the results of several horizons or subgroups."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any, Literal, cast

import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy.curves import AreaRange
from rocformula._api.accuracy.figures import join_labels, read_shading
from rocformula._api.accuracy.fit import MarkerFit
from rocformula._api.options import Interval
from rocformula._api.stacking import report
from rocformula._api.stacking.joint_inference import (
    compute_simultaneous_alpha,
    tabulate_equality_tests,
)
from rocformula._api.stacking.stack import (
    HORIZON,
    Failure,
    Key,
    Stack,
    concatenate_tables,
    join_values,
)
from rocformula._data import messages
from rocformula._data.validation import validate_flag
from rocformula._output.summary import Summary
from rocformula._saving import Saveable


class StackedModels:
    """A model, or another object, for each key. Its attributes and methods apply to all."""

    def __init__(self, stack: Stack[Any]) -> None:
        self._stack = stack

    def __repr__(self) -> str:
        stack = self._stack
        return (
            f"<{type(self).__name__}: {type(stack.first_value).__name__} by "
            f"{' and '.join(stack.key_names)}, for {messages.format_values(stack.index)}>"
        )

    def __len__(self) -> int:
        return len(self._stack.members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._stack.index)

    def __getitem__(self, key: Any) -> Any:
        stack = self._stack
        keys = list(stack.members)
        if (full_key := key if isinstance(key, tuple) else (key,)) not in keys:
            raise KeyError(f"{key!r} is not among {messages.format_values(stack.index)}.")
        member = stack.members[keys[keys.index(full_key)]]
        if isinstance(member, Failure):
            raise ValueError(f"{stack.format_key(full_key)} has no result: {member.message}")
        return member

    def __dir__(self) -> list[str]:
        shared = (name for name in dir(self._stack.first_value) if not name.startswith("_"))
        return sorted({*super().__dir__(), *shared})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        first = self._stack.first_value
        if not inspect.isfunction(getattr(type(first), name, None)):
            return _join_members(self._stack.map(lambda _, member: getattr(member, name)))
        method = getattr(first, name)
        forward = self._overlay_plots if name.startswith("plot_") else self._call_members

        @wraps(method)
        def call_members(*args: Any, **keywords: Any) -> Any:
            return forward(name, args, keywords)

        return call_members

    def __member_stack__(self) -> Stack[Any]:
        return self._stack

    def _call_members(self, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        method = getattr(type(self._stack.first_value), name)
        return _call_for_each_member(self._stack, method, (self, *args), keywords)

    def _overlay_plots(self, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        stack = self._stack
        if "label" not in inspect.signature(getattr(stack.first_value, name)).parameters:
            raise TypeError(
                f"{name} draws one result. Select it first, as in "
                f"res[{messages.format_values(next(iter(stack.values)))}].{name}()."
            )
        ax = keywords.get("ax")
        for key, member in stack.values.items():
            label = join_labels(keywords.get("label"), stack.format_key(key))
            ax = getattr(member, name)(*args, **keywords | {"label": label, "ax": ax})
        return ax


def _call_for_each_member(
    stack: Stack[Any], function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """Call ``function`` at each key, with every stacked argument replaced by its member there."""

    def select_member(argument: Any, key: Key) -> Any:
        if _find_stacks([argument]) and isinstance(argument, Mapping):
            return {name: select_member(value, key) for name, value in argument.items()}
        if not isinstance(argument, StackedModels):
            return argument
        if key not in argument.__member_stack__().members:
            raise ValueError(
                f"The other result lacks {stack.format_key(key)}. Use the same horizon= and by=."
            )
        return argument[key]

    def call_function(key: Key, _: Any) -> Any:
        selected = {name: select_member(value, key) for name, value in keywords.items()}
        return function(*(select_member(argument, key) for argument in args), **selected)

    return _join_members(stack.map(call_function))


def _find_stacks(arguments: Iterable[Any]) -> list[Stack[Any]]:
    """Return the stacks among ``arguments``, or among the values of those that are dicts."""
    items = [*(item.values() if isinstance(item, Mapping) else [item]) for item in arguments]
    return [item.__member_stack__() for item in items if isinstance(item, StackedModels)]


def accept_stacked_results[Function: Callable[..., Any]](function: Function) -> Function:
    """Apply a function of several results to each horizon or subgroup, if any result is stacked."""

    @wraps(function)
    def call_function(*args: Any, **keywords: Any) -> Any:
        if stacks := _find_stacks([*args, *keywords.values()]):
            return _call_for_each_member(stacks[0], function, args, keywords)
        return function(*args, **keywords)

    return cast(Function, call_function)


def _join_members(stack: Stack[Any]) -> Any:
    if hasattr(stack.first_value, "__comparand__"):
        return StackedResults(stack)
    return StackedModels(stack) if hasattr(stack.first_value, "summary") else join_values(stack)


class StackedResults(Saveable, StackedModels):
    """A result for each subgroup of ``by=``, for each of a list of horizons, or for both.

    It has every method of those results. Their tables are stacked, after a column for each key.
    A member that cannot be estimated has NaN there, with the reason in ``note``. A scalar attribute
    becomes a Series, and a Series a table with a column for each member. ``res[key]`` is one
    member's own result, and iteration gives the keys.

    Parameters
    ----------
    stack, overall, notes
        The internal state, which `accuracy` or a model's ``fit`` supplies.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> res = rf.accuracy("oldpeak", "D", data=heart, by="sex")
    >>> res.nobs.to_dict()
    {0: 97, 1: 206}
    >>> data = rf.datasets.load_heart_failure()
    >>> over_time = rf.accuracy("age", "DEATH_EVENT", data=data, time="time", horizon=[60, 180])
    >>> round(over_time[180].hum, 2)
    0.65
    """

    __result_kind__ = "stacked"

    def __init__(self, stack: Stack[Any], overall: Any = None, notes: tuple[str, ...] = ()) -> None:
        super().__init__(stack)
        self._overall = overall
        self._notes = notes

    def __saved_state__(self) -> dict[str, Any]:
        return {"stack": self._stack, "overall": self._overall, "notes": self._notes}

    def __comparand__(self) -> Any:
        raise TypeError(
            "This takes one result, not one for each horizon or subgroup. Select it, as in "
            f"res[{messages.format_values(next(iter(self._stack.values)))}]."
        )

    @property
    def _fits(self) -> Stack[MarkerFit]:
        return self._stack.map(lambda _, member: member.__comparand__().get_marker_fit())

    @property
    def overall(self) -> Any:
        """Under ``by=``, the result of all the subgroups together; otherwise None.

        Examples
        --------
        >>> res.overall.nobs
        303
        """
        return self._overall

    def auc(
        self,
        at: Any = None,
        *,
        fpr_range: tuple[float, float] | None = None,
        tpr_range: tuple[float, float] | None = None,
        average: bool | Literal["cases"] = False,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """Estimate each member's area under the ROC curve, or a partial area.

        Parameters
        ----------
        at : DataFrame or dict, optional
            For a regression on covariates, their values.
        fpr_range, tpr_range : (low, high), optional
            Take a partial area, as in `AccuracyResults.auc`.
        average : bool or "cases"
            As in `ROCResults.auc`.
        alpha : float
            One minus the confidence level.
        simultaneous : bool
            Add ``band_lower`` and ``band_upper``, which hold for all the rows at once.

        Returns
        -------
        DataFrame
            The keys, then the columns of `AccuracyResults.auc`.

        Examples
        --------
        >>> over_time.auc(simultaneous=True)["horizon"].tolist()
        [60, 180]
        """
        ranges: dict[str, Any] = {"fpr_range": fpr_range, "tpr_range": tpr_range}
        if average and simultaneous:
            raise ValueError("simultaneous=True does not combine with average=.")
        tables = self._stack.map(
            lambda _, member: member.auc(at, average=average, alpha=alpha, **ranges)
        )
        table = concatenate_tables(tables)
        if not validate_flag(simultaneous, "simultaneous"):
            return table
        fits = self._fits.values
        estimated = Stack(tables.key_names, {key: fits[key] for key in tables.values})
        area_range = AreaRange.from_keywords(fpr_range, tpr_range)
        band_alpha = compute_simultaneous_alpha(estimated, at, area_range, alpha)
        band = self.auc(at, alpha=band_alpha, **ranges)
        position = list(table).index("ci_upper") + 1
        table.insert(position, "band_upper", band["ci_upper"].to_numpy())
        table.insert(position, "band_lower", band["ci_lower"].to_numpy())
        return table

    def tests(self, at: Any = None, *, cutoff: Any = None, inclusive: bool = True) -> pd.DataFrame:
        """Test that accuracy is equal in all the subgroups, or without ``by=`` at all horizons.

        Parameters
        ----------
        at : DataFrame or dict, optional
            For a regression, the covariate values; by default its adjusted AUC is tested.
        cutoff : float, optional
            Also test the sensitivity and the specificity at this cut-off.
        inclusive : bool
            Whether a marker equal to the cut-off is positive.

        Returns
        -------
        DataFrame
            For each ``measure``, the Wald ``statistic``, its ``df``, the ``pvalue``, and a ``note``
            on any members that are too small to be included.

        Notes
        -----
        The test is on the probit scale. It allows for subjects or clusters that members share.

        Examples
        --------
        >>> res.tests(cutoff=1)["measure"].tolist()
        ['auc', 'sensitivity', 'specificity']
        """
        return tabulate_equality_tests(self._fits, at, cutoff, inclusive)

    def summary(self, alpha: float = 0.05, *, cutoff: Any = None) -> Summary:
        """Report each member's counts and area, and the tests of equality.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        cutoff : float, optional
            Add each member's 2 x 2 table, sensitivity and specificity at this cut-off.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> res.summary(cutoff=1).tables[2]["tp"].tolist()
        ['18', '74']
        """
        return report.summarize_stack(self._fits, cutoff, self._notes, alpha)

    def plot_forest(self, *, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
        """Draw each member's area with its interval and its numbers of subjects.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = res.plot_forest()
        """
        overall = None
        if self._overall is not None and not isinstance(self._overall, StackedResults):
            overall = self._overall.__comparand__().get_marker_fit()
        return report.plot_forest(self._fits, overall, alpha, ax)

    def plot_auc(
        self,
        at: Any = None,
        *,
        interval: Interval | None = "pointwise",
        label: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **style: Any,
    ) -> Axes:
        """Plot the AUC against the horizon, with a line for each subgroup and row of `at`.

        Parameters
        ----------
        at : DataFrame or dict, optional
            For a regression on covariates, their values.
        interval : {"pointwise", "simultaneous", None}
            The confidence region to shade.
        label : str, optional
            A name for these lines, to tell markers apart when several results share `ax`.
        alpha : float
            One minus the confidence level.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        **style
            Matplotlib's line properties.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = over_time.plot_auc(interval="simultaneous")
        """
        if HORIZON not in self._stack.key_names:
            raise ValueError("plot_auc needs a list in horizon=. For subgroups, use plot_forest.")
        if isinstance(at, str):
            raise TypeError(
                f"This plots the AUC against the horizon, so at= takes values, as in {{{at!r}: "
                f"[...]}}. Against {at!r}, select a horizon first: res[horizon].plot_auc({at!r})."
            )
        band = read_shading(interval, alpha)
        table = self.auc(at, alpha=alpha, simultaneous=interval == "simultaneous")
        return report.plot_areas(self._fits, table, band, label, ax, style)

    def remove_data(self) -> None:
        """Drop the subject-level data of every member, in place.

        Examples
        --------
        >>> res.remove_data()
        """
        for member in filter(None, [*self._stack.values.values(), self._overall]):
            member.remove_data()
