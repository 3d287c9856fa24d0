"""Public datasets with ordered classes, each as marker columns and a `class_code` column."""

import io
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import rocformula as rf

MOUSE_CLASS_ORDER = ["L4", "L5 PT", "L2/3 IT"]


@dataclass(frozen=True)
class DatasetSchema:
    class_column: str
    class_order: Sequence
    marker_columns: Sequence[str]
    has_tertile_classes: bool = False

    def encode_classes(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the complete cases in `class_order`, with each label's index as `class_code`."""
        codes = {label: code for code, label in enumerate(self.class_order)}
        markers = frame[list(self.marker_columns)]
        classes = frame[self.class_column]
        if self.has_tertile_classes:
            classes = pd.qcut(classes, 3, labels=False)
        encoded = markers.assign(class_code=classes.map(codes))
        return encoded.dropna().astype({"class_code": int})


def load_alzheimer(data_directory: Path) -> pd.DataFrame:
    """Load the dataset AL of the R package DiagTest3Grp."""
    frame = pd.read_csv(data_directory / "alzheimer_al.csv")
    schema = DatasetSchema("group", ["D+", "D0", "D-"], frame.columns.drop("group"))
    return schema.encode_classes(frame)


def load_heart() -> pd.DataFrame:
    schema = DatasetSchema("num", range(5), ["trestbps", "chol", "thalach", "oldpeak"])
    return schema.encode_classes(rf.datasets.load_heart())


def load_hcv() -> pd.DataFrame:
    schema = DatasetSchema(
        class_column="Category",
        class_order=["0=Blood Donor", "1=Hepatitis", "2=Fibrosis", "3=Cirrhosis"],
        marker_columns=["ALB", "ALT", "AST", "BIL", "CHE", "CHOL", "CREA", "GGT", "PROT"],
    )
    return schema.encode_classes(rf.datasets.load_hcv())


def read_r_dataset(name: str) -> pd.DataFrame:
    """Read a dataset such as `survival::pbc` through `Rscript`, without encoding it."""
    command = ["Rscript", "-e", f"write.csv({name})"]
    return pd.read_csv(io.StringIO(subprocess.check_output(command, text=True)))
