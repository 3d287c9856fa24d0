"""The types of the public keywords that take one of a few words."""

from typing import Literal

type AccuracyCovType = Literal["robust", "bootstrap"]
type AccuracyMethod = Literal["empirical", "normal"]
type Alternative = Literal["two-sided", "larger", "smaller"]
type Baseline = Literal["separate", "shared"]
type CombinationCriterion = Literal["pa", "pm", "hum", "pauc"]
type CombinationMethod = Literal[
    "regularized", "normal", "step-down", "step-up", "equal", "best-marker", "min-max", "global"
]
type Correction = Literal["spe", "ipw", "msi", "fi"]
type CovType = Literal["robust", "iid", "cluster", "bootstrap"]
type CQRCurve = Literal["auto", "empirical", "flexible"]
type CutoffCriterion = Literal["youden", "cost"]
type Direction = Literal["higher", "lower"]
type IndexName = Literal["hum", "pa", "pm"]
type Interval = Literal["pointwise", "simultaneous"]
type Link = Literal["probit", "logit", "cloglog"]
type LocationScaleCurve = Literal["auto", "empirical", "flexible", "binormal"]
type LocationScaleMethod = Literal["ls", "ql"]
type Missing = Literal["drop", "raise"]
type MultipleTestMethod = Literal[
    "fdr_bh", "fdr_by", "fdr_tsbh", "fdr_tsbky", "fdr_gbs",
    "bonferroni", "sidak", "holm", "holm-sidak", "simes-hochberg", "hommel",
]  # fmt: skip
type Ties = Literal["fair", "strict"]
type ValidatedIndex = Literal["hum", "pa", "pm", "pauc"]
