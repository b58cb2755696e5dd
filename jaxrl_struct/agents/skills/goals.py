"""Clustering contexts by their goals. With one sure goal to a context, a cluster is a cell.

Skills are the columns of a table of values: one for each landmark, then one that searches.
"""

from typing import Any, Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct import ops
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import one_hot

NOWHERE = -1


class Goals(struct.PyTreeNode):
    """Where contexts have paid, and where the current one may.

    Attributes:
        novelty: 1 until a context arrives in a cell, and smaller with each arrival.
        popularity: How many contexts have each cell as their goal.
        landmarks: The goal that each skill heads for.
        skill_at: The skill that heads for each cell: `search`, unless the cell is a landmark.
        belief: The weight of each skill's target, given where the context has not paid.
        paid: Where the episode that has just ended paid, which the tables do not yet reflect.
        search: The column of the skill that heads for novel cells.
    """

    goal: Int[Array, " contexts"]
    novelty: Float[Array, "contexts cells"]
    popularity: Int[Array, " cells"]
    landmarks: Int[Array, " skills"]
    skill_at: Int[Array, " cells"]
    belief: Float[Array, " skills"]
    paid: Int[Array, ""]
    search: int = struct.field(pytree_node=False)

    @classmethod
    def unknown(cls, contexts: int, cells: int, landmarks: int, width: int) -> Self:
        """Return beliefs from no experience, for tables of `width` columns."""
        return cls(
            goal=jnp.full(contexts, NOWHERE, jnp.int32),
            novelty=jnp.ones((contexts, cells)),
            popularity=jnp.zeros(cells, jnp.int32),
            landmarks=jnp.full(width, NOWHERE, jnp.int32),
            skill_at=jnp.full(cells, landmarks, jnp.int32),
            belief=jnp.zeros(width),
            paid=jnp.int32(NOWHERE),
            search=landmarks,
        )

    @property
    def searches(self) -> Bool[Array, " skills"]:
        """A mask of the skill that searches."""
        return one_hot(self.search, len(self.landmarks))

    def targets(self, context: Any, cell: Any, skill: Any) -> Array:
        """Return a skill's pseudo-reward for being in a cell. Either may be `:`, for all."""
        cells, skills = (jnp.arange(len(each)) for each in (self.popularity, self.landmarks))
        is_there = at(self.landmarks, skill) == (cells if isinstance(cell, slice) else cell)
        searches = (skills if isinstance(skill, slice) else skill) == self.search
        return jnp.where(searches, at(self.novelty, context, cell), is_there)

    def after(self, context: Any, cell: Any, paid: Any, decay: Scalar) -> Self:
        """Learn from arriving in a cell."""
        skill = at(self.skill_at, cell)
        belief = jnp.where(paid | (skill == self.search), at(self.belief, skill), 0)
        novelty = decay * at(self.novelty, context, cell)
        return self.replace(
            novelty=put(self.novelty, novelty, context, cell),
            belief=put(self.belief, belief, skill),
            paid=jnp.where(paid, cell, self.paid),
        )

    def settled(self, context: Any) -> Self:
        """Take the cell that has just paid as a context's goal."""
        old, cells = at(self.goal, context), len(self.popularity)
        return self.replace(
            goal=put(self.goal, self.paid, context),
            popularity=self.popularity + one_hot(self.paid, cells) - one_hot(old, cells),
        )

    def forgotten(self, context: Any) -> Self:
        """Forget a context's goal, and where it has looked."""
        goals = self.replace(paid=jnp.int32(NOWHERE)).settled(context)
        return goals.replace(novelty=put(self.novelty, jnp.ones(len(self.popularity)), context))

    def has_news(self, context: Any) -> Bool[Array, ""]:
        """Return whether a context has just paid at a cell that was not known as its goal."""
        return (self.paid != NOWHERE) & (self.paid != at(self.goal, context))

    def lacks(self, cell: Any) -> Bool[Array, ""]:
        """Return whether `cell` names a cell that no skill heads for."""
        return (cell != NOWHERE) & (at(self.skill_at, cell) == self.search)

    def with_landmark(self, cell: Any, shared: Any) -> Self:
        """Give a cell the least popular skill; or, unless skills are `shared`, the first."""
        skill = (shared * jnp.argmin(self._sizes[: self.search])).astype(jnp.int32)
        skill_at = jnp.where(self.skill_at == skill, self.search, self.skill_at)
        return self.replace(
            landmarks=put(self.landmarks, cell, skill), skill_at=put(skill_at, skill, cell)
        )

    def begun(self, context: Any, concentration: Scalar, shared: Any) -> Self:
        """Weigh the skills for an episode. A new cluster's goal may be in any cell."""
        goal = at(self.goal, context)
        is_possible = shared & (at(self.novelty, context)[self.landmarks] == 1)
        sizes = jnp.where(goal == NOWHERE, self._sizes * is_possible, self.landmarks == goal)
        prior = ops.crp_probabilities(sizes, concentration / len(self.popularity))
        belief = jnp.where(self.searches, prior[-1], prior[:-1])
        return self.replace(belief=belief, paid=jnp.int32(NOWHERE))

    @property
    def _sizes(self) -> Int[Array, " skills"]:
        return jnp.where(self.landmarks == NOWHERE, 0, self.popularity[self.landmarks])
