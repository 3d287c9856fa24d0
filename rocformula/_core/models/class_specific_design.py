"""Block-diagonal designs, in which each class's slopes depend on that class's rows alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import sparse

from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.linalg import find_redundant_columns
from rocformula._core.typing import Floats


@dataclass(frozen=True)
class ClassSpecificDesign:
    """For each class, the columns of the original design that get class-specific slopes."""

    class_columns: list[list[int]]

    @classmethod
    def from_sample(cls, sample: Sample, classes: Iterable[int]) -> ClassSpecificDesign:
        """Select the columns identified within each of ``classes``, and none for other classes."""
        class_columns: list[list[int]] = [[] for _ in sample.class_indices]
        for class_index in classes:
            rows = sample.class_indices[class_index]
            if np.ptp(sample.marker[rows]):
                class_columns[class_index] = find_independent_columns(sample.exog[rows])
        return cls(class_columns)

    @property
    def _n_columns(self) -> int:
        return sum(map(len, self.class_columns))

    def _embed_block(self, exog: Floats, class_index: int) -> Floats:
        columns = self.class_columns[class_index]
        start = sum(map(len, self.class_columns[:class_index]))
        if sparse.issparse(exog):
            return exog[:, columns] @ sparse.eye_array(len(columns), self._n_columns, k=start)
        embedded = np.zeros((len(exog), self._n_columns), order="F")
        embedded[:, start : start + len(columns)] = exog[:, columns]
        return embedded

    def transform_rows(self, at: DesignRows) -> DesignRows:
        """Return ``at`` in the block-diagonal design."""
        designs = [self._embed_block(exog, class_index) for class_index, exog in enumerate(at.exog)]
        return replace(at, exog=designs)

    def transform_sample(self, sample: Sample) -> Sample:
        """Return ``sample`` with the block-diagonal design."""
        if sparse.issparse(sample.exog):
            blocks = [
                self._embed_block(sample.exog[rows], class_index)
                for class_index, rows in enumerate(sample.class_indices)
            ]
            exog = sparse.vstack(blocks, format="csr")[sample.class_sorted_positions]
            return replace(sample, exog=exog)
        exog = np.zeros((len(sample), self._n_columns), order="F")
        for class_index, rows in enumerate(sample.class_indices):
            exog[rows] = self._embed_block(sample.exog[rows], class_index)
        return replace(sample, exog=exog)


def find_independent_columns(matrix: Floats) -> list[int]:
    """Return the columns that are linearly independent of an intercept and the earlier columns."""
    redundant = find_redundant_columns(matrix, np.zeros(matrix.shape[0], dtype=np.intp))
    return [j for j in range(matrix.shape[1]) if j not in redundant]
