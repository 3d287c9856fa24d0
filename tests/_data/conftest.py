import pandas as pd
import pytest


@pytest.fixture
def eight_subjects():
    return pd.DataFrame(
        {
            "D": [0, 0, 0, 0, 1, 1, 1, 1],
            "y": [1, 2, 4, 6, 3, 5, 7, 8],
            "x": [1, 3, 2, 4, 2, 4, 1, 3],
        }
    )
