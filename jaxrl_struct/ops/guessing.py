"""How well a Chinese restaurant prior guesses each new context's goal (Franklin & Frank 2018)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxrl_struct.core import COUNT, POSITIVE, Interval, Scalar
from jaxrl_struct.core.fields import is_traced
from jaxrl_struct.ops.information import Symbols, alike

CONCENTRATIONS = np.logspace(-6, 4, 1001)
"""Where the best concentration is sought."""


def crp_guessing_cost(
    goals: Symbols,
    num_goals: int,
    concentration: Scalar | None = 1.0,
    *,
    mappings: Symbols | None = None,
    counted: Bool[ArrayLike, " items"] | None = None,
) -> Float[Array, ""]:
    """Return the mean of −log₂ q(goal) over a sequence of contexts, in bits.

    After t goals, N of them like this one, the guess is q = (N + α / G) / (t + α).

    Args:
        goals: Each context's goal, from 0 to G − 1.
        num_goals: G.
        concentration: α, or None for the α from 1e-6 to 1e4 that costs least.
        mappings: If given, only earlier contexts with the same mapping inform a guess, as in
            joint clustering. Otherwise all do, as in independent clustering.
        counted: The contexts that enter the mean; by default all.
    """
    COUNT("num_goals", num_goals)
    if not is_traced(goals):
        Interval(0, num_goals - 1, integer=True, ranks=(1,))("goals", goals)
    if concentration is not None and not is_traced(concentration):
        POSITIVE("concentration", concentration)
    if counted is not None and np.shape(counted) != np.shape(goals):
        raise ValueError(f"counted needs one flag for each goal, not shape {np.shape(counted)}")
    if counted is not None and not is_traced(counted) and not np.any(counted):
        raise ValueError("counted leaves out every context; a mean needs at least one")
    if mappings is None:
        mappings = np.zeros(np.shape(goals), int)
    same_goal, same_mapping = alike(goals=goals, mappings=mappings)
    earlier = jnp.tril(same_mapping, -1)
    seen, matching = earlier.sum(1), (earlier & same_goal).sum(1)
    where = None if counted is None else jnp.asarray(counted, bool)

    def cost(alpha: Scalar) -> Array:
        return jnp.log2((seen + alpha) / (matching + alpha / num_goals)).mean(where=where)

    if concentration is None:
        return jax.vmap(cost)(jnp.asarray(CONCENTRATIONS)).min()
    return cost(concentration)


def independence_benefit(
    goals: Symbols,
    mappings: Symbols,
    num_goals: int,
    concentration: Scalar | None = 1.0,
    *,
    left_out: Bool[ArrayLike, " items"] | None = None,
) -> Float[Array, ""]:
    """Return the joint `crp_guessing_cost` minus the independent one, in bits.

    With `concentration=None` each takes its own best α. `left_out` marks contexts to leave out of
    the joint mean alone, which is how the authors treat those with a noisy mapping.
    """
    counted = None if left_out is None else ~jnp.asarray(left_out, bool)
    joint = crp_guessing_cost(goals, num_goals, concentration, mappings=mappings, counted=counted)
    return joint - crp_guessing_cost(goals, num_goals, concentration)
