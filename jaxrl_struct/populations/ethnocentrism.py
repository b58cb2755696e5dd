"""The evolution of ethnocentrism (Hammond & Axelrod 2006)."""

import jax
import jax.numpy as jnp
import xarray as xr
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import COUNT, PROBABILITY, Interval, Scalar, checked, param, static
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.fields import Settings
from jaxrl_struct.core.small import select
from jaxrl_struct.core.staging import once

STRATEGIES = ("selfish", "traitorous", "ethnocentric", "humanitarian")
"""Who helps nobody, only other tags, only their own, and everybody."""

EMPTY = -1
_HELPS_OTHERS, _HELPS_OWN, _MOST_IMMIGRANTS = 1, 2, 4
_SIDES = ((1, 0), (-1, 0), (1, 1), (-1, 1))  # a shift and its axis; opposites are neighbours here

Lattice = Int[Array, "side side"]


class Ethnocentrism(Settings):
    """A torus that starts empty. The defaults are the paper's standard case.

    Attributes:
        birth, cost, benefit: The chance of a birth, less `cost` for each help given and plus
            `benefit` for each received.
        mutation: The chance for each of a child's tag and two strategy bits.
        immigration: The mean number of random newcomers in a period.
        blind: Agents take everyone for one of their own.
        local: Children are born next door. Otherwise they go to any empty site.
    """

    side: int = static(50, Interval(3, 2000, integer=True))
    periods: int = static(2000, Interval(1, 10**7, integer=True))
    tags: int = param(4, Interval(2, 1000, integer=True))
    birth: Scalar = param(0.12, PROBABILITY)
    cost: Scalar = param(0.01, PROBABILITY)
    benefit: Scalar = param(0.03, PROBABILITY)
    death: Scalar = param(0.1, PROBABILITY)
    mutation: Scalar = param(0.005, PROBABILITY)
    immigration: Scalar = param(1.0, Interval(0, _MOST_IMMIGRANTS))
    blind: bool = param(False, flag)
    local: bool = static(True, flag)


def evolve(key: PRNGKeyArray, settings: Ethnocentrism) -> dict[str, Array]:
    """Run one world. Births are simultaneous, and a random one of a site's claimants wins.

    Returns:
        For each period, the `counts` of the `STRATEGIES` at its end, the `decisions` made and the
        `helps` given. And the last `lattice`, of 4 × tag + strategy, or −1 where it is empty.
    """
    s = checked(settings)

    def period(lattice: Lattice, key: PRNGKeyArray) -> tuple[Lattice, dict[str, Array]]:
        arrival_key, key = jax.random.split(key)
        place, births, side, rank, deaths, *changes = once(
            jax.random.uniform(key, (8, s.side, s.side))
        )
        lattice = once(_with_immigrants(arrival_key, lattice, place, s))
        given, received, met = helps_in(lattice, s.blind)
        breeds = (lattice != EMPTY) & (births < s.birth - s.cost * given + s.benefit * received)
        born = once((next_door if s.local else _anywhere)(lattice, once(breeds), side, rank))
        lattice = jnp.where(born == EMPTY, lattice, mutated(born, changes, s))
        lattice = once(jnp.where(deaths < s.death, EMPTY, lattice))
        counts = [((lattice != EMPTY) & (lattice % 4 == i)).sum() for i in range(len(STRATEGIES))]
        return lattice, {"counts": jnp.stack(counts), "helps": given.sum(), "decisions": met.sum()}

    start = jnp.full((s.side, s.side), EMPTY, jnp.int32)
    lattice, history = lax.scan(period, start, jax.random.split(key, s.periods))
    return history | {"lattice": lattice}


def outcome(runs: xr.Dataset, last: int = 100) -> xr.Dataset:
    """Return each strategy's `share`, and `cooperation`, in the `last` periods of `map_runs`.

    They are NaN where nobody lived, or nobody met.
    """
    span = slice(-int(COUNT("last", last)), None)
    counts, helps, decisions = (
        runs[name].isel({f"{name}_0": span}).sum(f"{name}_0")
        for name in ("counts", "helps", "decisions")
    )
    counts = counts.rename(counts_1="strategy").assign_coords(strategy=list(STRATEGIES))
    return xr.Dataset({"share": counts / counts.sum("strategy"), "cooperation": helps / decisions})


def helps_in(lattice: Lattice, blind: Bool[Array, ""] | bool) -> tuple[Array, Array, Array]:
    """Return how many neighbours each agent helps, is helped by, and has."""
    given = received = met = jnp.zeros_like(lattice)
    for side in _SIDES:
        other = jnp.roll(lattice, *side)
        meets = (lattice != EMPTY) & (other != EMPTY)
        bit = jnp.where((lattice >> 2 == other >> 2) | blind, _HELPS_OWN, _HELPS_OTHERS)
        given += meets & (lattice & bit > 0)
        received += meets & (other & bit > 0)
        met += meets
    return given, received, met


def next_door(lattice: Lattice, breeds: Array, choice: Array, rank: Array) -> Lattice:
    """Return the children, given uniforms for each parent's `choice` of site and its `rank`."""
    vacant = [jnp.roll(lattice, -shift, axis) == EMPTY for shift, axis in _SIDES]
    turn = jnp.int32(choice * sum(x.astype(jnp.int32) for x in vacant))
    bids = []
    for is_vacant in vacant:
        bids.append(jnp.where(breeds & is_vacant & (turn == 0), rank, -1))
        turn -= is_vacant
    best, winner = jnp.full_like(rank, -1), jnp.zeros_like(lattice)
    for number, (bid, side) in enumerate(zip(once(bids), _SIDES, strict=True), 1):
        bid = jnp.roll(bid, *side)
        best, winner = jnp.maximum(bid, best), jnp.where(bid > best, number, winner)
    return select([EMPTY, *(jnp.roll(lattice, *side) for side in _SIDES)], winner)


def mutated(agents: Lattice, uniforms: list[Array], s: Ethnocentrism) -> Lattice:
    """Return the agents with each trait perhaps changed, a tag always to another."""
    tag, own, others = uniforms
    # Below the rate, a uniform number over that rate is uniform again.
    step = 1 + jnp.minimum(
        jnp.int32(tag / jnp.maximum(s.mutation, 1e-30) * (s.tags - 1)), s.tags - 2
    )
    tags = jnp.where(tag < s.mutation, (agents >> 2) + step, agents >> 2)
    flips = _HELPS_OWN * (own < s.mutation) + _HELPS_OTHERS * (others < s.mutation)
    return jnp.int32(4 * jnp.where(tags < s.tags, tags, tags - s.tags) + ((agents & 3) ^ flips))


def _anywhere(lattice: Lattice, breeds: Array, choice: Array, rank: Array) -> Lattice:
    is_vacant = lattice == EMPTY
    sites = jnp.argsort(jnp.where(is_vacant, choice, 2).ravel())
    children = jnp.where(breeds, lattice, EMPTY).ravel()[
        jnp.argsort(jnp.where(breeds, rank, 2).ravel())
    ]
    return jnp.where(is_vacant, children.at[sites].set(children).reshape(lattice.shape), EMPTY)


def _with_immigrants(
    key: PRNGKeyArray, lattice: Lattice, place: Array, s: Ethnocentrism
) -> Lattice:
    toss, *kinds = jax.random.uniform(key, (1 + _MOST_IMMIGRANTS,))

    def settled(number: Array, lattice: Lattice) -> Lattice:
        merit = jnp.where(lattice == EMPTY, place, -1).ravel()
        here = (jnp.arange(merit.size) == merit.argmax()) & (merit >= 0)
        return jnp.where(
            here.reshape(lattice.shape), jnp.int32(jnp.stack(kinds)[number] * 4 * s.tags), lattice
        )

    return lax.fori_loop(0, jnp.int32(jnp.ceil(s.immigration - toss)), settled, lattice)
