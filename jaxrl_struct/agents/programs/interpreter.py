"""Running learned programs as a policy (Reed & de Freitas 2016)."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.agents.programs.core import ProgramCore
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core import (
    COUNT,
    Agent,
    Interval,
    Noise,
    Signals,
    Spec,
    Transition,
    param,
    static,
)
from jaxrl_struct.core.domains import any_arrays


class Stack(struct.PyTreeNode):
    """The calls under way. `top` is −1 once the first has ended, or the interpreter is `stuck`."""

    programs: Int[Array, " depth"]
    memories: Any
    top: Int[Array, ""]
    stuck: Bool[Array, ""]


class Interpreter(Agent):
    """Each episode runs program 0 of a trained `ProgramCore`, greedily. It learns nothing more.

    Attributes:
        halt_action: What it does once that has ended, or it is stuck.
        depth, patience: It is stuck, which the signal `stuck` reports, if calls go deeper than the
            first or the core takes more steps than the second without acting.
    """

    wide_work = True

    core: Any = static(None)
    weights: Any = param(None, any_arrays)
    halt_action: int = param(0, Interval(0, integer=True))
    depth: int = static(5, Interval(1, 1000, integer=True))
    patience: int = param(100, COUNT)

    def init(self, key: PRNGKeyArray, spec: Spec) -> Stack:
        if not isinstance(self.core, ProgramCore) or self.weights is None:
            raise ValueError("Interpreter needs a ProgramCore as core, and its trained weights")
        if spec.continuous_actions or spec.num_actions != self.core.num_actions:
            raise ValueError(f"the core is for {self.core.num_actions} discrete actions")
        return self._begun()

    def uniforms_per_step(self, spec: Spec) -> int:
        return 0

    def begin_episode(self, state: Stack, obs: Array) -> Stack:
        return self._begun()

    def act(self, noise: Noise, state: Stack, obs: Array) -> tuple[Stack, Array, Any]:
        seen = obs.reshape(1, -1).astype(float)

        def thought(now: Any) -> Any:
            stack, _, spent = now
            memory = jax.tree.map(lambda x: at(x, stack.top)[None], stack.memories)
            memory, logits = self.core.apply(
                self.weights, memory, at(stack.programs, stack.top)[None], seen
            )
            ends, callee = logits[0][0] > 0, jnp.int32(logits[1].argmax())
            calls, acts = ~ends & (callee > 0), ~ends & (callee == 0)
            stuck = (calls & (stack.top == self.depth - 1)) | (~acts & (spent >= self.patience))
            # The slot above the top is free, so it can be readied whether or not a call is made.
            memories = jax.tree.map(
                lambda x, y: put(put(x, y[0], stack.top), 0 * y[0], stack.top + 1),
                stack.memories,
                memory,
            )
            programs = put(stack.programs, jnp.maximum(callee - 1, 0), stack.top + 1)
            top = jnp.where(stuck, -1, stack.top + calls - ends)
            return (
                Stack(programs, memories, top, stuck),
                jnp.where(acts, jnp.int32(logits[2].argmax()), -1),
                spent + 1,
            )

        start = state, jnp.int32(-1), jnp.int32(1)
        state, action, _ = lax.while_loop(lambda x: (x[0].top >= 0) & (x[1] < 0), thought, start)
        running = jnp.where(state.top < 0, -1, at(state.programs, jnp.maximum(state.top, 0)))
        return state, jnp.where(action < 0, self.halt_action, action), {"program": running}

    def update(self, state: Stack, transition: Transition) -> tuple[Stack, Signals]:
        return state, transition.extras | {"stuck": state.stuck}

    def _begun(self) -> Stack:
        slots = self.depth + 1
        return Stack(
            jnp.zeros(slots, jnp.int32), self.core.blank(slots), jnp.int32(0), jnp.array(False)
        )
