"""gymnax's MinAtar Seaquest, several times faster and step for step the same.

gymnax keeps a hundred places for each kind of fish and bullet, and compares all pairs, while the
water seldom holds five. So its own code runs on short lists whenever everything fits in them.
"""

from functools import cache, partial
from importlib.util import module_from_spec
from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments.minatar import seaquest, seaquest_helpers
from jax import lax

from jaxrl_struct.core.batching import in_any_lane

_PLACES = 8
_LISTS = ("f_bullets", "e_bullets", "e_fish", "e_subs", "divers")


class Seaquest(seaquest.MinSeaquest):
    """What `jrs.make("Seaquest-MinAtar")` gives."""

    def step_env(self, key: Any, state: Any, action: Any, params: Any) -> Any:
        # A step adds at most one to each list, but a bullet for each submarine, a new one too.
        bullets = state.e_bullet_count + state.e_subs_count
        counts = (state.f_bullet_count, bullets, state.e_fish_count, state.divers_count)
        is_crowded = in_any_lane(jnp.stack(counts).max() >= _PLACES)
        steps = super().step_env, partial(_short_step, _short_game())
        return lax.cond(is_crowded, *steps, key, state, action, params)


def _short_step(game: Any, key: Any, state: Any, action: Any, params: Any) -> Any:
    short = state.replace(**{name: getattr(state, name)[:_PLACES] for name in _LISTS})
    obs, short, *others = game.step_env(key, short, action, params)
    padding = (0, seaquest_helpers.MAX_ENTITIES - _PLACES), (0, 0)
    lists = {name: jnp.pad(getattr(short, name), padding) for name in _LISTS}
    return obs, short.replace(**lists), *others


@cache
def _short_game() -> Any:
    """Return the game from private copies of gymnax's modules, whose lists are short."""
    helpers, module = _copy_of(seaquest_helpers), _copy_of(seaquest)
    helpers.MAX_ENTITIES = _PLACES
    for name in vars(helpers).keys() & vars(module).keys():
        if not name.startswith("__"):
            setattr(module, name, getattr(helpers, name))
    with jax.ensure_compile_time_eval():
        return module.MinSeaquest()


def _copy_of(module: Any) -> Any:
    copy = module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(copy)
    return copy
