"""Four public clinical data sets, licensed CC BY 4.0; CREDITS.md lists sources and changes."""

from importlib.resources import files

import pandas as pd

__all__ = ["load_breast_cancer", "load_hcv", "load_heart", "load_heart_failure"]


def load_breast_cancer() -> pd.DataFrame:
    """Load blood markers of 64 women with breast cancer and 52 controls, from Coimbra.

    Returns
    -------
    DataFrame
        ``Classification`` is 1 for a control and 2 for a case. The covariates are ``Age`` and
        ``BMI``; the markers are ``Glucose``, ``Insulin``, ``HOMA``, ``Leptin``, ``Adiponectin``,
        ``Resistin`` and ``MCP.1``.

    Notes
    -----
    Patrício et al. (2018), *BMC Cancer* 18. UCI Machine Learning Repository,
    doi:10.24432/C52P59, `CC BY 4.0 <https://creativecommons.org/licenses/by/4.0/>`__.

    Examples
    --------
    >>> import rocformula as rf
    >>> rf.datasets.load_breast_cancer().shape
    (116, 10)
    """
    return _read_csv("breast_coimbra.csv")


def load_hcv() -> pd.DataFrame:
    """Load ten blood tests of 615 blood donors and hepatitis C patients.

    Returns
    -------
    DataFrame
        ``Category`` is ``0=Blood Donor`` (533), ``0s=suspect Blood Donor`` (7), ``1=Hepatitis``
        (24), ``2=Fibrosis`` (21) or ``3=Cirrhosis`` (30). The covariates are ``Age`` and ``Sex``;
        the markers are ``ALB``, ``ALP``, ``ALT``, ``AST``, ``BIL``, ``CHE``, ``CHOL``, ``CREA``,
        ``GGT`` and ``PROT``. 589 rows are complete.

    Notes
    -----
    Lichtinghagen, Klawonn and Hoffmann (2020). UCI Machine Learning Repository,
    doi:10.24432/C5D612, `CC BY 4.0 <https://creativecommons.org/licenses/by/4.0/>`__.

    Examples
    --------
    >>> import rocformula as rf
    >>> rf.datasets.load_hcv().shape
    (615, 13)
    """
    return _read_csv("hcv.csv")


def load_heart() -> pd.DataFrame:
    """Load clinical measurements and heart disease grades of 303 Cleveland Clinic patients.

    Returns
    -------
    DataFrame
        ``num`` is the grade, from 0 (absent) to 4. The continuous markers are ``trestbps``
        (resting blood pressure), ``chol`` (cholesterol), ``thalach`` (peak heart rate) and
        ``oldpeak`` (ST depression). The other columns are ``age``, ``sex`` (1 for male), ``cp``,
        ``fbs``, ``restecg``, ``exang``, ``slope``, ``ca`` (4 missing) and ``thal`` (2 missing).

    Notes
    -----
    A. Janosi, W. Steinbrunn, M. Pfisterer and R. Detrano; Detrano et al. (1989), *Am. J.
    Cardiol.* 64, 304-310. UCI Machine Learning Repository, doi:10.24432/C52P4X,
    `CC BY 4.0 <https://creativecommons.org/licenses/by/4.0/>`__.

    Examples
    --------
    >>> import rocformula as rf
    >>> rf.datasets.load_heart().shape
    (303, 14)
    """
    return _read_csv("heart_cleveland.csv")


def load_heart_failure() -> pd.DataFrame:
    """Load the follow-up of 299 patients with heart failure, from Faisalabad.

    Returns
    -------
    DataFrame
        ``time`` is the days of follow-up, and ``DEATH_EVENT`` is 1 for a death (96) and 0 for
        censoring. The markers are ``serum_creatinine``, ``ejection_fraction``, ``serum_sodium``,
        ``creatinine_phosphokinase`` and ``platelets``. The other columns are ``age`` and the
        indicators ``sex``, ``anaemia``, ``diabetes``, ``high_blood_pressure`` and ``smoking``.

    Notes
    -----
    Ahmad et al. (2017), *PLoS ONE* 12, e0181001; Chicco and Jurman (2020), *BMC Med. Inform. Decis.
    Mak.* 20, 16. UCI Machine Learning Repository, doi:10.24432/C5Z89R,
    `CC BY 4.0 <https://creativecommons.org/licenses/by/4.0/>`__.

    Examples
    --------
    >>> import rocformula as rf
    >>> rf.datasets.load_heart_failure().shape
    (299, 13)
    """
    return _read_csv("heart_failure.csv")


def _read_csv(file_name: str) -> pd.DataFrame:
    with files(__name__).joinpath(file_name).open("rb") as file:
        return pd.read_csv(file)
