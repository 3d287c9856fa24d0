"""A partial area under the ROC curve of two classes, as a criterion and as an estimate."""

from dataclasses import dataclass

import numpy as np

from rocformula._core.design.sample import DesignRows
from rocformula._core.inference.influence import Influence
from rocformula._core.measures.auc import AUC
from rocformula._core.measures.class_pair import compute_placement_area
from rocformula._core.models.empirical import EmpiricalFit, EmpiricalModel
from rocformula._core.rank_kernel.ranking import Ranking
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.typing import Floats


@dataclass(frozen=True)
class PartialArea:
    """The area between two false positive rates, or of specificity between two sensitivities.

    The second is the first with the classes exchanged and the score negated. Values are
    proportions of the maximum area, `width`.
    """

    rate: str  # "fpr" or "tpr"
    low: float
    high: float

    @property
    def width(self) -> float:
        """The area of a perfect score."""
        return self.high - self.low

    @property
    def error_rates(self) -> tuple[float, float]:
        """The range of the error rate of `bounded_class`."""
        return (self.low, self.high) if self.rate == "fpr" else (1 - self.high, 1 - self.low)

    @property
    def bounded_class(self) -> int:
        """The class whose error rate the range bounds."""
        return int(self.rate == "tpr")

    @property
    def chance(self) -> float:
        """The chance level: the value for an uninformative score."""
        return sum(self.error_rates) / 2

    def __call__(self, ranking: Ranking) -> Floats:
        """Return the value for each of the ranked scores."""
        bounded = self.bounded_class
        link = ranking.compute_link(bounded, 1 - bounded, is_descending=bounded == 1)
        n_before_or_tied = link.n_before if link.n_before_or_tied is None else link.n_before_or_tied
        low = 1 - link.compute_proportion(n_before_or_tied)
        high = 1 - link.compute_proportion(link.n_before)
        return link.compute_mean(compute_placement_area(low, high, self.error_rates)) / self.width

    def linearize(self, statistics: RankStatistics) -> tuple[Floats, Influence]:
        """Return the value for one score, shape (1,), and its error."""
        model = EmpiricalModel(EmpiricalFit(statistics.sample, statistics.ties), sign=1)
        measure = AUC(DesignRows.create_empty(2), self.error_rates)
        value, influence = measure.linearize(model.mirror if self.bounded_class else model)
        return value[0] / self.width, influence.scale_estimates(np.array([1 / self.width]))
