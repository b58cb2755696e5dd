import subprocess
import sys

CODE = """
import sys
import jaxrl_struct as jrs

jrs.agents, jrs.sweep, jrs.fit
assert not {"seaborn", "matplotlib.pyplot", "scipy.stats"} & sys.modules.keys()

import jax
import matplotlib.pyplot as plt
from gymnax.environments.misc import pong

env = pong.Pong()
image = env.render(env.reset(jax.random.key(0))[1], env.default_params)
assert image.figure is plt.gcf() and sys.modules["seaborn"].__file__
"""


def test_plotting_libraries_load_only_once_something_is_drawn():
    subprocess.run([sys.executable, "-c", CODE], check=True)
