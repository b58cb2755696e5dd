import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import jaxrl_struct as jrs


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_curve_is_the_mean_with_its_interval(ax):
    values = np.random.default_rng(0).normal(size=(20, 3))
    jrs.plots.curves({"a": xr.DataArray(values, dims=("seed", "episode"))}, ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), values.mean(0))
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx((values.mean(0) + 1.96 * stats.sem(values)).max())


def test_goals_and_walls_are_drawn_where_they_are(ax):
    _, params = jrs.make(
        "GoalGrid", size=(8, 6), goals=[(7, 1), (0, 0)] * 2, walls=[((2, 3), (3, 3))]
    )
    jrs.plots.goal_grid(params, ax)
    assert {text.get_text(): tuple(text.xy) for text in ax.texts} == {
        "0, 2": (7.5, 1.5),
        "1, 3": (0.5, 0.5),
    }
    assert ax.lines[0].get_xydata().tolist() == [[3, 3], [3, 4]]


def test_values_and_options_land_on_their_cells(ax):
    task = jrs.make("Rooms", map="#..\n..G")
    jrs.plots.option(
        *task, jrs.Options.single([1, 0, 0, 0, 0], [1] * 5, [1, 0.5, 1, 1, 1], 4), ax=ax
    )
    np.testing.assert_array_equal(ax.images[0].get_array().filled(-1), [[-1, 1, 0.5], [1, 1, 1]])
    (arrows,) = ax.collections
    assert (arrows.X.tolist(), arrows.Y.tolist(), arrows.V.tolist()) == ([1, 2], [0, 0], [0.75] * 2)
    with pytest.raises(ValueError, match="each of 5 states"):
        jrs.plots.state_values(*task, [1, 2], ax)
