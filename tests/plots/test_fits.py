import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxrl_struct import plots


def test_estimates_are_sorted_and_only_valid_intervals_are_drawn():
    table = pd.DataFrame({"estimate": [0.5, 0.1, 0.3], "valid": [True, False, True]})
    table = table.assign(
        parameter="rate", low=table["estimate"] - 0.1, high=table["estimate"] + 0.2
    )
    ax = plots.estimates(table, "rate", Figure().subplots())
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[2, 0.3], [3, 0.5]], [[1, 0.1]]]
    np.testing.assert_allclose(
        ax.collections[0].get_segments(), [[[2, 0.2], [2, 0.5]], [[3, 0.4], [3, 0.7]]]
    )


def test_predictions_get_a_colour_for_each_group_and_labels_stay_text():
    index = pd.MultiIndex.from_product([["$a^$", "b"], [1, 2]], names=["group", "showing"])
    table = pd.DataFrame({"observed": [1, 2, 3, 4], "predicted": 5, "low": 4, "high": 6}, index)
    ax = plots.predictions(table, Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [list(line.get_ydata()) for line in ax.lines[:4]] == [[5, 5], [1, 2], [5, 5], [3, 4]]
    assert ax.lines[0].get_color() == ax.lines[1].get_color() != ax.lines[2].get_color()
