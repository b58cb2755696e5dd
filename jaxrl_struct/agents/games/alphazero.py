"""AlphaZero's scheme (Silver et al. 2017), with the Gumbel search of Danihelka et al. (2022)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.core import NON_NEGATIVE, Interval, Scalar, param, scheduled, static
from jaxrl_struct.core.deep_agent import SIZE
from jaxrl_struct.core.extras import from_extra
from jaxrl_struct.core.fields import Settings
from jaxrl_struct.envs.games import Game, Positions
from jaxrl_struct.networks import MLP, initial_weights, network_domain


class Lessons(struct.PyTreeNode):
    """Positions from self-play, with what the network should say of each.

    Attributes:
        policy: The search's weights on the moves.
        result: What the player to move went on to win.
        has_result: False where the move made was random, so that the result says little.
    """

    observation: Array
    legal: Bool[Array, "... actions"]
    policy: Float[Array, "... actions"]
    result: Float[Array, "..."]
    has_result: Bool[Array, "..."]


class _Heads(nn.Module):
    trunk: nn.Module
    actions: int

    @nn.compact
    def __call__(self, observation: Array) -> tuple[Array, Array]:
        features = self.trunk(observation.astype(float)).reshape(len(observation), -1)
        small = nn.initializers.normal(0.01)
        logits = nn.Dense(self.actions, kernel_init=small, name="policy")(features)
        return logits, jnp.tanh(nn.Dense(1, kernel_init=small, name="value")(features)[:, 0])


class AlphaZero(Settings):
    """A network that learns to predict the search that it guides. Train it with `jrs.self_play`.

    Attributes:
        network: A flax module from a batch of observations to features. It may hold nothing
            but parameters, so no batch norm, and may draw nothing, so no dropout.
        simulations: The positions that search adds to its tree for each move.
        games, moves: An iteration makes `moves` moves in each of `games` games. A game that ends
            is replaced by a new one.
        random_opening: Game i opens with i mod (this + 1) random moves.
        epochs, batch_size: How an iteration's positions are learned from.
        learning_rate: Adam's, or a schedule of the count of batches.
        weight_decay: As in AdamW.
    """

    network: Any = static(MLP(), network_domain)
    simulations: int = static(32, Interval(2, 10_000, integer=True))
    games: int = static(128, SIZE)
    moves: int = static(9, SIZE)
    random_opening: int = param(4, Interval(0, 10_000, integer=True))
    epochs: int = static(2, SIZE)
    batch_size: int = static(128, SIZE)
    learning_rate: Any = param(0.003, scheduled(NON_NEGATIVE))
    weight_decay: Scalar = param(0.0, NON_NEGATIVE)

    def init(self, key: PRNGKeyArray, positions: Positions) -> tuple[Any, Any]:
        """Return untrained weights, and their optimiser's state."""
        if self.games * self.moves % self.batch_size:
            raise ValueError(
                f"batch_size is {self.batch_size}, but must divide games × moves, "
                f"which is {self.games * self.moves}"
            )
        heads = _Heads(self.network, positions.legal_action_mask.shape[-1])
        weights = initial_weights(heads, key, positions.observation)
        return weights, self._optimiser.init(weights)

    def predict(
        self, weights: Any, observation: Array, legal: Array
    ) -> tuple[Float[Array, "games actions"], Float[Array, " games"]]:
        """Return the logits of the moves, and the value to the player to move."""
        outputs: Any = _Heads(self.network, legal.shape[-1]).apply(weights, observation)
        logits, value = outputs
        # Search subtracts logits from one another, so the mask must be finite.
        return jnp.where(legal, logits, jnp.finfo(logits.dtype).min / 4), value

    def search(
        self, key: PRNGKeyArray, weights: Any, game: Game, positions: Positions, explore: bool
    ) -> tuple[Int[Array, " games"], Float[Array, "games actions"]]:
        """Return the search's moves, with noise if it is to `explore`, and its policy."""
        mctx = from_extra("mctx", "games")

        def expand(weights: Any, key: PRNGKeyArray, actions: Array, before: Positions) -> Any:
            after, rewards, signs = game.move(key, before, actions)
            logits, value = self.predict(weights, after.observation, after.legal_action_mask)
            step = {"reward": rewards, "discount": signs, "value": value * (signs != 0)}
            return mctx.RecurrentFnOutput(prior_logits=logits, **step), after

        logits, value = self.predict(weights, positions.observation, positions.legal_action_mask)
        found = mctx.gumbel_muzero_policy(
            weights,
            key,
            mctx.RootFnOutput(prior_logits=logits, value=value, embedding=positions),
            expand,
            self.simulations,
            invalid_actions=~positions.legal_action_mask,
            gumbel_scale=float(explore),
        )
        return found.action, found.action_weights

    def losses(self, weights: Any, lessons: Lessons) -> dict[str, Array]:
        """Return the mean cross-entropy to the search's policy, and the mean (v − z)²."""
        logits, value = self.predict(weights, lessons.observation, lessons.legal)
        surprise = jnp.where(lessons.legal, -jax.nn.log_softmax(logits), 0)
        squares = lessons.has_result * (value - lessons.result) ** 2
        return {
            "policy_loss": (lessons.policy * surprise).sum(1).mean(),
            "value_loss": squares.sum() / jnp.maximum(lessons.has_result.sum(), 1),
        }

    def learn(
        self, key: PRNGKeyArray, weights: Any, moments: Any, lessons: Lessons
    ) -> tuple[Any, Any, dict[str, Array]]:
        """Descend on the sum of the losses; return the weights, the moments and the mean losses."""

        def objective(weights: Any, rows: Array) -> tuple[Array, dict[str, Array]]:
            losses = self.losses(weights, jax.tree.map(lambda x: x[rows], lessons))
            return losses["policy_loss"] + losses["value_loss"], losses

        def descend(carry: tuple[Any, Any], rows: Array) -> Any:
            slopes, losses = jax.grad(objective, has_aux=True)(carry[0], rows)
            changes, moments = self._optimiser.update(slopes, carry[1], carry[0])
            return (optax.apply_updates(carry[0], changes), moments), losses

        rows = jnp.tile(jnp.arange(len(lessons.result)), (self.epochs, 1))
        batches = jax.random.permutation(key, rows, 1, independent=True)
        carry, losses = lax.scan(descend, (weights, moments), batches.reshape(-1, self.batch_size))
        return *carry, jax.tree.map(jnp.mean, losses)

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        return optax.adamw(self.learning_rate, weight_decay=self.weight_decay)
