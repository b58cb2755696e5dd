"""Count-based estimates of rewards and key mappings (Franklin & Frank 2018).

ε is `prior_count`. The likelihoods are plug-in: all past data are scored under the current
estimates. `presses[a, m]` counts how often key a produced movement m; its last column is waiting.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import chex
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import in_pairs, total

ByGoal = Float[Array, "goals ..."] | Sequence[Array]


def reward_estimate(wins: Array, visits: Array, prior_count: Scalar) -> Array:
    """Return R = (w + ε) / (n + ε). An unvisited cell is worth 1, which drives exploration."""
    return (wins + prior_count) / (visits + prior_count)


def goal_estimate(wins: ByGoal, visits: ByGoal, prior_count: Scalar) -> Float[Array, "goals ..."]:
    """Return the chance that each of G labelled goals is the one that pays.

    p[g] = (ε + W[g] + Σₕ F[h] / (G − 1)) / (n + G ε), over the h ≠ g. W counts the paid arrivals,
    F the unpaid ones, and n all of them.
    """
    return jnp.stack([chance for chance, _ in _goal_chances(wins, visits, prior_count)])


def goal_log_likelihood(wins: ByGoal, visits: ByGoal, prior_count: Scalar) -> Float[Array, "..."]:
    """Return the sum over labelled goals of W log p + F log(1 − p)."""
    goals = zip(wins, visits, _goal_chances(wins, visits, prior_count), strict=True)
    return in_pairs(jnp.add, [w * jnp.log(p) + (n - w) * jnp.log(q) for w, n, (p, q) in goals])


def key_estimate(
    presses: Float[Array, "keys movements+1"], prior_count: Scalar
) -> Float[Array, "keys movements"]:
    """Return P(a | m) = (N[a, m] + ε) / Σₐ′ (N[a′, m] + ε), which key to press for a movement."""
    chex.assert_rank(presses, 2)
    smoothed = presses[:, :-1] + prior_count
    return smoothed / total(smoothed)


def reward_log_likelihood(
    wins: Float[Array, " cells"], visits: Float[Array, " cells"], prior_count: Scalar
) -> Float[Array, ""]:
    """Return Σₛ w log R + (n − w) log(1 − R)."""
    losses = visits - wins
    return jnp.sum(_term(wins, prior_count, losses) + _term(losses, 0.0, wins + prior_count))


def mapping_log_likelihood(
    presses: Float[Array, "keys movements+1"], prior_count: Scalar
) -> Float[Array, ""]:
    """Return Σₐ Σₘ N[a, m] log P(m | a) over the M movements, waiting aside.

    P(m | a) = (N[a, m] + ε) / (Σₘ′ N[a, m′] + M ε), where the sum does include waiting.
    """
    moved = presses[:, :-1]
    rest = presses.sum(1, keepdims=True) - moved + (moved.shape[1] - 1) * prior_count
    return jnp.sum(_term(moved, prior_count, rest))


def reward_log_likelihood_gain(
    alike: Array, unlike: Array, won: Bool[Array, ""], prior_count: Scalar
) -> Array:
    """Return the change in `reward_log_likelihood` from one more visit to a cell.

    `alike` counts the earlier visits to it with the same outcome, and `unlike` the others.
    """
    own_prior = jnp.where(won, prior_count, 0.0)
    visits = alike + unlike
    scored = _newest_term(alike, own_prior, unlike + (prior_count - own_prior))
    return scored - _rescaling(visits, visits + prior_count)


def mapping_log_likelihood_gain(
    alike: Array,
    unlike: Array,
    waits: Array,
    moved: Bool[Array, ""],
    prior_count: Scalar,
    movements: int = 4,
) -> Array:
    """Return the change in `mapping_log_likelihood` from one more press of a key.

    Its earlier presses were `waits` waits, `alike` movements like this one and `unlike` others.
    """
    scored = _newest_term(alike, prior_count, unlike + waits + (movements - 1) * prior_count)
    moves = alike + unlike
    return jnp.where(moved, scored, 0.0) - _rescaling(
        moves, moves + waits + movements * prior_count
    )


def _goal_chances(wins: Any, visits: Any, prior_count: Scalar) -> Iterator[tuple[Array, Array]]:
    """Yield each goal's p and 1 − p. Both add ε last, so that rounding cannot make them 0."""
    others, won, arrivals = len(visits) - 1, sum(wins), sum(visits)
    whole = arrivals + len(visits) * prior_count
    for w, n in zip(wins, visits, strict=True):
        shared = ((arrivals - won) - (n - w)) / others
        against = (won - w) + (n - w) + (others - 1) * shared
        yield (w + shared + prior_count) / whole, (against + others * prior_count) / whole


def _term(count: Array, prior: Scalar, rest: Array) -> Array:
    """Return count × log((count + prior) / (count + prior + rest)), with 0 log 0 = 0."""
    return -count * jnp.log1p(rest / jnp.where(count > 0, count + prior, 1))


def _newest_term(count: Array, prior: Scalar, rest: Array) -> Array:
    """Return the new datum's log-probability, plus the rise in the numerators of those like it."""
    return _rescaling(count, count + prior) - jnp.log(1 + rest / (count + prior + 1))


def _rescaling(count: Array, base: Array) -> Array:
    """Return count × (log(base + 1) − log base), where count is 0 if base < 1.

    The difference is 2 atanh z with z = 1 / (2 base + 1). Its series has no cancellation, gains
    3 bits a term, and takes a fifth of the time of `log1p`.
    """
    z = 1 / (2 * base + 1)
    series = 0.0
    for term in reversed(range(jnp.finfo(z.dtype).nmant // 3)):
        series = series * (z * z) + 2 / (2 * term + 1)
    return count * z * series
