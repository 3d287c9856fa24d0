"""The exceptions that callers can catch. All are subclasses of ``ValueError``."""

__all__ = ["DataRemovedError", "SmallSetsError", "SolverError", "TooFewSubjectsError"]


class SolverError(ValueError):
    """An optimum could not be verified, or the data do not identify the parameters.

    Examples
    --------
    >>> import rocformula as rf
    >>> try:
    ...     rf.accuracy([1, 1, 2, 3], [0, 0, 1, 1], method="normal")
    ... except rf.SolverError:
    ...     print("the controls have no variance")
    the controls have no variance
    """


class TooFewSubjectsError(ValueError):
    """A class has too few independent subjects for the requested estimate.

    Examples
    --------
    >>> import rocformula as rf
    >>> try:
    ...     rf.accuracy([1, 2, 3], [0, 0, 1]).conf_int()
    ... except rf.TooFewSubjectsError:
    ...     print("one case has no variance")
    one case has no variance
    """


class SmallSetsError(TooFewSubjectsError):
    """A factor has too few rows for each level to give unbiased curves.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> heart["matched_set"] = heart.index // 6
    >>> res = rf.CQR.from_formula("thalach ~ C(matched_set)", heart).fit()
    >>> try:
    ...     res.adjusted_auc()
    ... except rf.SmallSetsError:
    ...     print("pass the sets as groups=")
    pass the sets as groups=
    """


class DataRemovedError(ValueError):
    """The call needs the subject-level data that ``remove_data`` has dropped.

    Examples
    --------
    >>> import rocformula as rf
    >>> res = rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1])
    >>> res.remove_data()
    >>> try:
    ...     res.roc_curves()
    ... except rf.DataRemovedError:
    ...     print("curves need the scores")
    curves need the scores
    """
