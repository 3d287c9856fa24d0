"""The distributions G of the latent error. A ``side`` is 1 for G itself, and -1 for 1 - G."""

import math

import numpy as np
from scipy import special

from rocformula._core.typing import Floats

type _Side = Floats | int


class Probit:
    """The standard normal."""

    def compute_tail(self, z: Floats, side: _Side) -> Floats:
        return special.ndtr(side * z)

    def compute_log_tail(self, z: Floats, side: _Side) -> Floats:
        return special.log_ndtr(side * z)

    def compute_quantile(self, probability: Floats, side: _Side) -> Floats:
        return side * special.ndtri(probability)

    def compute_log_density(self, z: Floats) -> Floats:
        return -(z * z + math.log(2 * math.pi)) / 2

    def differentiate_log_density(self, z: Floats) -> Floats:
        return -z


class Logit:
    """The standard logistic, which gives proportional odds."""

    def compute_tail(self, z: Floats, side: _Side) -> Floats:
        return special.expit(side * z)

    def compute_log_tail(self, z: Floats, side: _Side) -> Floats:
        return special.log_expit(side * z)

    def compute_quantile(self, probability: Floats, side: _Side) -> Floats:
        return side * special.logit(probability)

    def compute_log_density(self, z: Floats) -> Floats:
        return 2 * special.log_expit(np.abs(z)) - np.abs(z)

    def differentiate_log_density(self, z: Floats) -> Floats:
        return -np.tanh(z / 2)


class ComplementaryLogLog:
    """G(z) = 1 - exp(-exp(z)), which gives proportional hazards."""

    def compute_tail(self, z: Floats, side: _Side) -> Floats:
        return np.exp(self.compute_log_tail(z, side))

    def compute_log_tail(self, z: Floats, side: _Side) -> Floats:
        hazard = np.exp(z.clip(-40, 40))
        return np.where(
            side < np.zeros(1), -hazard, np.log(-np.expm1(-hazard)) + (z + 40).clip(max=0)
        )

    def compute_quantile(self, probability: Floats, side: _Side) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(
                -np.where(side < np.zeros(1), np.log(probability), np.log1p(-probability))
            )

    def compute_log_density(self, z: Floats) -> Floats:
        return z - np.exp(z.clip(max=40))

    def differentiate_log_density(self, z: Floats) -> Floats:
        return 1 - np.exp(z.clip(max=40))


type Link = Probit | Logit | ComplementaryLogLog

LINKS: dict[str, Link] = {"probit": Probit(), "logit": Logit(), "cloglog": ComplementaryLogLog()}
#: Replaces an infinite z; every link's density is exactly zero there.
MAX_ABS_Z = 1e4
