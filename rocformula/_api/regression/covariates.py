"""Conversion of covariate values to design rows, and their support in the data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rocformula._api.accuracy.figures import check_complete
from rocformula._api.accuracy.fit import Grid
from rocformula._api.regression.specification import Specification
from rocformula._core.design.sample import DesignRows
from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data.formula.design import DesignSpec
from rocformula._data.grid import build_covariate_grid
from rocformula._data.labels import code_status
from rocformula._data.missing import fill_incomplete_rows, normalize_missing
from rocformula._data.tables import RowSelection, get_column
from rocformula._data.validation import validate_numbers
from rocformula._output.notes import Notes

_MAX_REPRESENTATIVE_LEVELS = 4
_MAX_LOG_SCALE = 100


@dataclass(frozen=True)
class NewRows:
    """Rows to predict, each in its given class. Incomplete rows contain placeholders."""

    exog: Floats
    class_codes: Ints
    scale_exog: Floats | None
    index: pd.Index
    is_complete: Bools


class Covariates:
    """The covariates of one fit."""

    def __init__(self, specification: Specification, slopes: Floats, log_scale: Floats) -> None:
        self._specification = specification
        self._data = specification.data
        self._classes = specification.classes
        self._slopes = slopes
        self._log_scale = log_scale

    def read_grid(self, at: Any) -> Grid:
        """Read ``at=``."""
        if not self._specification.has_design_per_class:
            return self._read_array_grid(at)
        if self._specification.functions and not isinstance(at, dict) and at is not None:
            at = self._data.design.as_frame(at)
        frame = build_covariate_grid(at, self._data.variables)
        frame = normalize_missing(frame, self._data.designs)
        return Grid(frame, self.build_design_rows(frame))

    def read_grid_with_defaults(
        self, at: Any, optional_names: Sequence[str]
    ) -> tuple[Grid, dict[str, Any]]:
        """Read an ``at=`` that may omit ``optional_names``; also return their typical values."""
        specified = self.list_specified_variables(at, optional_names)
        omitted = [name for name in optional_names if name not in specified]
        names = [name for name in self._data.variables if name not in omitted]
        frame = normalize_missing(build_covariate_grid(at, names), self._data.designs)
        defaults = {name: self.typical_values[name] for name in omitted}
        return Grid(frame, self.build_design_rows(frame.assign(**defaults))), defaults

    def list_specified_variables(self, at: Any, names: Iterable[str]) -> list[str]:
        """Return the ``names`` for which ``at`` has values."""
        if isinstance(at, pd.Series) and at.name in self._data.variables:
            at = at.to_frame()
        keys = getattr(at, "columns", at)
        return [name for name in names if isinstance(keys, Iterable) and name in keys]

    def fill_case_only_variables(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` with placeholders for the covariates that controls do not have."""
        return frame.assign(
            **{name: self._get_placeholder(name) for name in self._data.case_only_variables}
        )

    def _get_placeholder(self, name: str) -> Any:
        if self._data.has_rows:
            return self.typical_values[name]
        return self._data.levels[name][0] if name in self._data.levels else 1.0

    def fill_incomplete_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` with placeholders for its rows that have missing values."""
        return fill_incomplete_rows(frame, self._data.designs, self._get_placeholder)[0]

    def build_design_rows(self, frame: pd.DataFrame) -> DesignRows:
        """Return the design rows of these covariate values in each class."""
        frame = self.fill_incomplete_rows(frame)
        matrices = []
        for code in self._classes:
            exog = self._data.design.build_matrix(frame, code)
            exog = self._specification.append_status(exog, code)
            self._check_mean_is_finite(exog)
            matrices.append(exog)
        return self._index_by_class(matrices, self._build_scale_exog(frame))

    def _index_by_class(self, matrices: Sequence[Floats], scale_exog: Floats | None) -> DesignRows:
        """Index ``matrices`` by class code. Classes outside a pair get an unused placeholder."""
        by_code = dict(zip(self._classes, matrices, strict=True))
        codes = range(len(self._data.class_counts))
        return DesignRows([by_code.get(code, matrices[0]) for code in codes], scale_exog)

    def _check_mean_is_finite(self, exog: Floats) -> None:
        if self._specification.start is None:
            return
        mean = self._specification.mean.evaluate(self._slopes, exog)
        if n_undefined := np.count_nonzero(~np.isfinite(mean)):
            raise ValueError(
                f"The fitted mean is not defined at {n_undefined} of these {len(exog)} covariate "
                "values. Stay within the range of the data."
            )

    def _build_scale_exog(self, frame: Any) -> Floats | None:
        if (design := self._data.scale_design) is None:
            return None
        scale_exog = design.build_matrix(frame) - np.asarray(self._specification.scale_origin)
        if (np.abs(scale_exog @ self._log_scale.T) > _MAX_LOG_SCALE).any():
            raise ValueError(
                f"The fitted spread overflows at these values of {', '.join(design.variables)}. "
                "Check their units, and stay near the range of the data."
            )
        return scale_exog

    def _read_array_grid(self, at: Any) -> Grid:
        """Read a tuple with a design matrix for each class, and then any for the scale."""
        design = self._data.design
        n_classes = len(self._classes)
        designs = [design] * (n_classes - 1) + self._data.designs
        if not isinstance(at, tuple) or len(at) != len(designs):
            layout = "rows as a control, rows as a case" if n_classes == 2 else "rows in each grade"
            if self._data.scale_design is not None:
                layout += ", scale rows"
            raise ValueError(
                "A model built from arrays does not know how its columns depend on the status. "
                f"Pass at=({layout}), with the columns of exog, or build the model with "
                "from_formula."
            )
        frames, masks = zip(*map(self._read_matrix, at, designs))
        if len(set(map(len, frames))) > 1:
            raise ValueError("The parts of at= must have the same number of rows.")
        matrices = list(map(design.build_matrix, frames[:n_classes]))
        is_complete = np.all(masks, axis=0)
        is_shared = np.equal(matrices[0], matrices[1:])[:, is_complete].all(axis=(0, 1))
        shared_columns = np.flatnonzero(is_shared)
        names = [design.names[j] for j in shared_columns]
        frame = pd.DataFrame(matrices[0][:, shared_columns], columns=names)
        if not is_complete.all():
            frame = frame if names else frame.assign(row=frame.index)
            frame = frame.reindex(frame.index[is_complete]).reindex(frame.index)
        return Grid(frame, self._index_by_class(matrices, self._build_scale_exog(frames[-1])))

    def _read_matrix(self, matrix: Any, design: DesignSpec) -> tuple[pd.DataFrame, Bools]:
        """Return ``matrix`` as a frame with placeholders, and the mask of its complete rows."""
        return fill_incomplete_rows(design.as_frame(matrix), [design], self._get_placeholder)

    def get_sample_rows(self, as_controls: Any = None) -> DesignRows:
        """Return the design rows of the fit's subjects in each class."""
        if self._specification.has_design_per_class:
            if as_controls is not None:
                raise ValueError("as_controls= is only for linear models built from arrays.")
            return self._sample_rows
        if len(self._classes) > 2:
            raise ValueError(
                "A model built from arrays does not know its subjects' design rows in the other "
                "grades. Build it with from_formula."
            )
        n_table_rows = len(self._data.row_mask)
        if as_controls is None or len(as_controls) != n_table_rows:
            raise ValueError(
                "A model built from arrays does not know its cases' design rows as controls. Pass "
                f"as_controls=, the {n_table_rows} rows of exog with the status set to 0."
            )
        frame = self._data.design.as_frame(as_controls)
        has_index = isinstance(as_controls, pd.Series | pd.DataFrame)
        if has_index and not frame.index[self._data.table_rows].equals(self._data.index):
            raise ValueError(
                "The index of as_controls= is not that of the fit's data. Put its rows in the "
                "order of exog, and pass its .to_numpy() if the labels differ."
            )
        control_exog = self._data.design.build_matrix(frame.iloc[self._data.table_rows])
        sample = self._specification.sample
        return self._index_by_class((control_exog, sample.exog), sample.scale_exog)

    @cached_property
    def _sample_rows(self) -> DesignRows:
        return self.build_design_rows(self._data.covariates)

    def find_unmatched_rows(self, frame: pd.DataFrame) -> dict[str, Bools]:
        """Return, for each factor that has any, the mask of rows whose level no control has."""
        masks = {
            name: ~frame[name].isin(self.class_supports[name][0]).to_numpy()
            for name in self._data.levels
            if name not in self._data.case_only_variables
        }
        return {name: mask for name, mask in masks.items() if mask.any()}

    def impute_unmatched_levels(self, frame: pd.DataFrame, at: DesignRows) -> DesignRows:
        """In the control design rows, replace each level that no control has by their mean."""
        sample = self._specification.sample
        controls = self._classes[0]
        exog: list[Any] = list(at.exog)
        exog[controls] = exog[controls].copy()
        for name, is_unmatched in self.find_unmatched_rows(frame).items():
            columns = self._data.design.get_variable_columns(name)
            control_means = sample.compute_class_means(sample.exog[:, columns])[controls]
            if sparse.issparse(exog[controls]):
                exog[controls] = exog[controls].tolil()
            exog[controls][np.ix_(is_unmatched, columns)] = control_means
        if sparse.issparse(exog[controls]):
            exog[controls] = exog[controls].tocsr()
        return replace(at, exog=exog)

    def read_class_codes(self, status: Any, index: pd.Index) -> Ints:
        """Return the class of each new row, or -1, from one label for each or one for all."""
        row_status = status if np.ndim(status) else [status] * len(index)
        labels = RowSelection(index).align(row_status, "status")
        return code_status(labels, self._data.labels).codes.astype(np.intp)

    def read_new_rows(self, exog: Any, status: Any, scale: Any) -> NewRows:
        """Read the rows to predict."""
        data = self._data
        is_from_arrays = self._specification.formula is None
        if (scale is not None) != (is_from_arrays and data.scale_design is not None):
            raise ValueError("scale= is needed by, and only by, a scale model built from arrays.")
        frame = data.design.as_frame(exog)
        if status is None:
            hint = "Give each new row's status there, or status=."
            status = get_column(frame, data.labels.name, hint)
        codes = self.read_class_codes(status, frame.index)
        has_status = codes >= 0
        codes = codes.clip(0)
        placeholders = self.fill_case_only_variables(frame)
        for name in data.case_only_variables:
            column = _fill_controls(frame, name, codes, placeholders[name])
            frame = frame.assign(**{name: column})
        designs = [data.design] if is_from_arrays else data.designs
        frame, is_complete = fill_incomplete_rows(frame, designs, self._get_placeholder)
        matrix = data.design.build_matrix(frame, codes)
        matrix = self._specification.append_status(matrix, codes)
        if scale is not None:
            scale, has_scale = self._read_matrix(_align_scale(scale, frame.index), data.designs[-1])
            if len(scale) != len(frame):
                raise ValueError(f"scale= needs a row for each of the {len(frame)} new rows.")
            is_complete &= has_scale
        scale_exog = self._build_scale_exog(frame if scale is None else scale)
        self._check_mean_is_finite(matrix)
        return NewRows(matrix, codes, scale_exog, frame.index, is_complete & has_status)

    @cached_property
    def class_supports(self) -> dict[str, list[Any]]:
        """For each covariate and class, the set of observed levels or the (min, max) range."""
        supports: dict[str, list[Any]] = {}
        for name in self._data.variables:
            column = self._data.covariates[name].array
            codes = (1, 1) if name in self._data.case_only_variables else self._classes
            class_values = [column[self._data.sample.class_indices[code]] for code in codes]
            if name in self._data.levels:
                supports[name] = [set(values.unique()) for values in class_values]
            else:
                supports[name] = [(values.min(), values.max()) for values in class_values]
        return supports

    def flag_extrapolation(self, frame: pd.DataFrame) -> Notes:
        """Return notes on the rows that are outside the support of some class."""
        notes = Notes()
        if frame.empty:
            return notes
        plurals = [self._data.labels.plurals[code] for code in self._classes]
        for name, values in self._read_covariate_columns(frame).items():
            supports = list(zip(self.class_supports[name], plurals))
            if name in self._data.case_only_variables:
                del supports[0]
            for support, plural in supports:
                if isinstance(support, set):
                    is_outside = ~pd.Series(values).isin(support).to_numpy()
                    note = f"no {plural} have this {name}"
                else:
                    is_outside = (values < support[0]) | (values > support[1])
                    note = f"outside the {plural}' range of {name}"
                notes = notes.add(note, is_outside[:, None])
        return notes

    def _read_covariate_columns(self, frame: pd.DataFrame) -> dict[Any, Any]:
        """Return the covariates in ``frame``, coded like those in `class_supports`."""
        if not self._specification.has_design_per_class:
            return {name: frame[name].to_numpy() for name in frame if name in self.class_supports}
        defaults = {
            name: self.typical_values[name] for name in self._data.variables if name not in frame
        }
        filled = self.fill_incomplete_rows(frame.assign(**defaults))
        columns = {**design.read_variables(filled) for design in self._data.designs}
        return {
            name: column if isinstance(column, np.ndarray) else column.to_series()
            for name, column in columns.items()
            if name in frame
        }

    @cached_property
    def typical_values(self) -> dict[str, Any]:
        """The median of each numeric covariate, and the mode of each factor."""
        return {
            name: self.select_representative_values(name, [0.5])[0] for name in self._data.variables
        }

    def _get_values(self, name: str) -> pd.Series:
        """Return a covariate's values; for a case-only covariate, those of the cases."""
        values = self._data.covariates[name]
        if name in self._data.case_only_variables:
            return values.iloc[self._data.sample.class_indices[1]]
        return values

    def select_representative_values(self, name: str, probabilities: list[float]) -> list[Any]:
        """Return a covariate's distinct observed quantiles, or a factor's most frequent levels."""
        values = self._get_values(name)
        if name not in self._data.levels:
            quantiles = np.unique(np.quantile(values, probabilities, method="inverted_cdf"))
            if len(quantiles) < min(len(probabilities), 2):
                return [values.min(), values.max()]
            return quantiles.tolist()
        counts = values.value_counts().reindex(list(self._data.levels[name]), fill_value=0)
        n_levels = 1 if len(probabilities) == 1 else _MAX_REPRESENTATIVE_LEVELS
        frequent_levels = counts.nlargest(n_levels).index
        return [level for level in counts.index.tolist() if level in frequent_levels]

    def build_axis_grid(self, name: str, at: Any, n_points: int) -> pd.DataFrame:
        """Return a grid over one covariate's range for each combination of the others in ``at``."""
        if not self._specification.has_design_per_class:
            raise ValueError(
                "This figure needs covariates by name: build the model with from_formula."
            )
        if name not in self._data.variables:
            raise ValueError(f"{name!r} is not one of the covariates, {self._data.variables}.")
        if at is not None and not isinstance(at, dict):
            raise TypeError("at= takes a dict of values for the other covariates.")
        values = self._get_values(name)
        axis = self._data.levels.get(name) or np.linspace(values.min(), values.max(), n_points)
        grid_values = self.typical_values | {name: axis} | (at or {})
        axis = grid_values.pop(name)
        if name not in self._data.levels:
            axis = np.unique(validate_numbers(axis, f"at[{name!r}]"))
        frame = build_covariate_grid(grid_values | {name: axis}, self._data.variables)
        check_complete(normalize_missing(frame, self._data.designs))
        return frame


def _align_scale(scale: Any, index: pd.Index) -> Any:
    """Reorder the rows of ``scale`` to match ``index``, if it has an index itself."""
    if not isinstance(scale, pd.Series | pd.DataFrame):
        return scale
    positions = pd.Series(np.arange(len(scale)), scale.index)
    return scale.iloc[RowSelection(index).align(positions, "scale").to_numpy()]


def _fill_controls(
    frame: pd.DataFrame, name: str, class_codes: Ints, placeholders: pd.Series
) -> pd.Series:
    """Return the case-only column ``name``, with ``placeholders`` for the controls."""
    if not class_codes.any():
        return placeholders
    column = get_column(frame, name, "The cases need it.")
    return column.astype(object).where(class_codes == 1, placeholders)
