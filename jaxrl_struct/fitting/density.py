"""The likelihood as a pure JAX function, for derivatives and for outside samplers."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from jaxrl_struct.core import Agent
from jaxrl_struct.fitting.model import Model
from jaxrl_struct.fitting.parameters import Space, from_logits
from jaxrl_struct.fitting.search import given_point
from jaxrl_struct.fitting.study import Study
from jaxrl_struct.running.adapted_agent import with_fields
from jaxrl_struct.running.scoring import compact, summed_score

MEAN_PRIOR, SPREAD_PRIOR = 1.5, 1.0


def person_likelihood(
    study: Study, space: Space, statics: Mapping[str, Any]
) -> Callable[..., Array]:
    """Return the function from natural values, an option and a person to a log-likelihood."""
    steps, agent = compact(study.history, space.condition), with_fields(study.agent, statics)
    starts, lengths, longest = (
        jnp.asarray(study.starts),
        jnp.asarray(study.lengths),
        int(study.lengths.max()),
    )

    def log_likelihood(values: Array, option: Any, person: Any) -> Array:
        fields = space.fields(values, option, jnp)
        return summed_score(agent, fields, *steps, starts[person], lengths[person], longest)

    return log_likelihood


@dataclasses.dataclass(frozen=True, eq=False)
class Density:
    """The log posterior of a hierarchical model, to be called on an unconstrained position.

    A position has a `mean` and a `log_spread` for each parameter, and `offsets` by participant.
    The logit of a value's place in its range is mean + spread × offset. Means are Normal(0, 1.5),
    spreads half-Normal(1), and offsets Normal(0, 1). Listed values are summed out evenly.
    """

    study: Study
    space: Space

    @property
    def parameters(self) -> list[str]:
        """The names along a position's last axis."""
        return [parameter.name for parameter in self.space.ranged]

    @property
    def participants(self) -> list[Any]:
        """The ids along the first axis of `offsets`."""
        return self.study.counts["participant"].tolist()

    @property
    def initial(self) -> dict[str, Array]:
        """A position near the agent's own values."""
        mean = jax.scipy.special.logit(jnp.clip(given_point(self.space), 0.02, 0.98))
        offsets = jnp.zeros((len(self.participants), len(mean)))
        return {"mean": mean, "log_spread": jnp.full_like(mean, -1), "offsets": offsets}

    def values(self, position: Mapping[str, Array]) -> dict[str, Array]:
        """Return the `group`'s and each `individual`'s values, on the fields' own scales."""
        mean, spread = position["mean"], jnp.exp(position["log_spread"])
        logits = {
            "group": mean,
            "individual": mean[..., None, :] + spread[..., None, :] * position["offsets"],
        }
        space = dataclasses.replace(self.space, logistic=True)
        return {name: space.natural(from_logits(x), jnp) for name, x in logits.items()}

    def log_likelihood(self, values: Float[Array, "participants parameters"]) -> Array:
        """Return each participant's log-likelihood, for a model with priors of your own."""
        space, people = self.space, np.arange(len(self.participants))
        if jnp.shape(values) != (len(people), len(space.ranged)):
            raise ValueError(
                f"values must have shape {len(people), len(space.ranged)}, not {jnp.shape(values)}"
            )
        scores = []
        for statics, options in space.by_statics:
            of_all = jax.vmap(person_likelihood(self.study, space, statics), (0, None, 0))
            scores.append(jax.vmap(of_all, (None, 0, None))(jnp.asarray(values), options, people))
        return jax.nn.logsumexp(jnp.concatenate(scores), 0) - math.log(len(space.options))

    def __call__(self, position: Mapping[str, Array]) -> Array:
        """Return the log density, up to a constant."""
        log_spread = position["log_spread"]
        group = norm.logpdf(position["mean"], 0, MEAN_PRIOR)
        group += norm.logpdf(jnp.exp(log_spread), 0, SPREAD_PRIOR) + log_spread
        people = self.log_likelihood(self.values(position)["individual"])
        return group.sum() + norm.logpdf(position["offsets"]).sum() + people.sum()


def log_density(
    agent: Agent,
    trials: Any,
    *,
    free: Any = None,
    fixed: Any = None,
    tied: Any = None,
    by: Any = None,
    **reading: Any,
) -> Density:
    """Return a pure log density for a sampler. The arguments are those of `fit`."""
    return Density(*Model(agent, free, fixed, tied, by).on(trials, **reading))
