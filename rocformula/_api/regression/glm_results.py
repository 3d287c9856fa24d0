"""The results of a `ROCGLM`."""

import pandas as pd

from rocformula._api.regression.glm_fit import GLMRegressionFit
from rocformula._api.regression.inheritance import hide_attribute
from rocformula._api.regression.results import ROCResults


class ROCGLMResults(ROCResults):
    """A fitted `ROCGLM`: a `ROCResults` whose coefficients are those of the ROC curve.

    It lacks the methods that need a model of the cases' marker, such as ``predict``, or more than
    two classes. The `at` of a curve may omit the covariates that are not in ``roc=``.

    Parameters
    ----------
    model, fit
        The internal state, which `ROCGLM.fit` supplies.

    Examples
    --------
    >>> import rocformula as rf
    >>> data = rf.datasets.load_breast_cancer().eval("D = Classification == 2")
    >>> res = rf.ROCGLM.from_formula("np.log(Glucose) ~ Age", data, roc="~ Age").fit()
    """

    _fit: GLMRegressionFit

    diagnostics = hide_attribute()
    fittedvalues = hide_attribute()
    get_prediction = hide_attribute()
    pair = hide_attribute()
    plot_diagnostics = hide_attribute()
    plot_quantiles = hide_attribute()
    predict = hide_attribute()
    relative_efficiency = hide_attribute()
    resid = hide_attribute()

    def _get_term_slices(self) -> dict[str, slice]:
        return self._fit.term_slices

    @property
    def control_params(self) -> pd.Series:
        """The least-squares slopes of the formula's left side among the controls.

        Examples
        --------
        >>> res.control_params.index.tolist()
        ['Age']
        """
        return pd.Series(self._fit.control_slopes, self._fit.control_design.names, copy=True)
