"""The built-in data."""

import pandas as pd


def study_hours() -> pd.DataFrame:
    """Seven students: the hours each studied, and whether they passed. Completely separated.

    The example is from the textbook *Deep Learning for Everyone*.
    """
    columns = {"hours": [2, 4, 6, 8, 10, 12, 14], "passed": [0, 0, 0, 1, 1, 1, 1]}
    return pd.DataFrame(columns, pd.RangeIndex(1, 8, name="student"))
