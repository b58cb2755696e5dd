import numpy as np
import pytest
import xarray as xr
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from PIL import Image

import jaxrl_struct as jrs

RUN = {
    "episode_index": np.array([0, 1, 0, 1, 0, 1, 0, 1]),
    "option": np.array([0, 2, 0, 2, 0, 1, 0, 1]),
    "chose_option": np.array([1, 1, 0, 1, 0, 1, 0, 0], bool),
}


def test_a_timeline_colours_one_episode_and_marks_stops_even_without_a_change():
    ax = jrs.plots.option_timeline(RUN, 1, Figure().subplots())
    np.testing.assert_array_equal(
        ax.images[0].get_array()[0], to_rgba_array(["C2", "C2", "C1", "C1"])
    )
    assert ax.lines[0].get_xdata().tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("seen", "task"),
    [
        (np.arange(8), jrs.make("FourRooms")),
        (np.arange(24.0).reshape(8, 3), None),
        (np.eye(8, 36, dtype=bool).reshape(8, 3, 3, 4), None),
        (np.arange(288).reshape(8, 3, 3, 4), None),
    ],
    ids=["map", "vector", "channels", "frames"],
)
def test_an_animation_has_a_frame_for_each_step(seen, task, tmp_path):
    animation = jrs.plots.option_animation(RUN | {"observation": seen}, 1, task)
    animation.save(tmp_path / "episode.gif", writer="pillow", dpi=40)
    with Image.open(tmp_path / "episode.gif") as saved:
        assert saved.n_frames == 4


def test_plots_name_what_they_lack():
    two = xr.Dataset({name: (("seed", "time"), [x, x]) for name, x in RUN.items()})
    with pytest.raises(ValueError, match="select one seed"):
        jrs.plots.option_timeline(two)
    with pytest.raises(ValueError, match="no episode 5"):
        jrs.plots.option_timeline(two.isel(seed=[0]), 5)
    with pytest.raises(ValueError, match="observation; add it to record="):
        jrs.plots.option_animation(RUN)
