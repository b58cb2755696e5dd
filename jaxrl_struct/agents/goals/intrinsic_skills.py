"""Intrinsically motivated learning of skills (Singh, Barto & Chentanez 2004)."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.goals.conditions import conditions_domain, holding, resolved
from jaxrl_struct.agents.tabular import NO_OPTION, at, put, table
from jaxrl_struct.core import (
    COUNT,
    NON_NEGATIVE,
    RATE,
    Agent,
    Interval,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    optional,
    param,
    rate_at,
    static,
)
from jaxrl_struct.core.small import largest, total
from jaxrl_struct.core.staging import when

_FREE = -1


class Skills(struct.PyTreeNode):
    """An option for each event, along the last axis.

    Slots and events share an axis, which is then long enough for a CPU to vectorise.

    Attributes:
        initiation: Where each can start. An option exists once this holds anywhere.
        q: Q_o, the values of actions for reaching the event.
        rewards, arrivals: Its model: the discounted reward on the way, and the discounted chance
            of ending in each of its `outcomes`.
        outcomes: The states in which the event has occurred, or −1 for a free slot.
        outcome_values: The behaviour's value of each of those states.
    """

    initiation: Bool[Array, "states events"]
    q: Float[Array, "states actions events"]
    rewards: Float[Array, "states events"]
    arrivals: Float[Array, "states slots*events"]
    outcomes: Int[Array, " slots*events"]
    outcome_values: Float[Array, " slots*events"]


class SkillState(struct.PyTreeNode):
    """Q_B over the actions and then the options, the skills, and the option that is running.

    Attributes:
        held: Which events' conditions held where it last acted.
    """

    q: Float[Array, "states choices"]
    skills: Skills
    option: Int[Array, ""]
    elapsed: Int[Array, ""]
    held: Bool[Array, " events"]
    steps: Int[Array, ""]


class IntrinsicSkills(Agent):
    """Makes an option for each salient event, and is rewarded for those that surprise its model.

    An event pays the behaviour τ (1 − P(s′ | s) / γ), where P is its option's model. All options
    learn their policies from every step, and their models from the steps that they would have
    taken or that bring their event. The behaviour chooses ε-greedily among actions and available
    options, which it values through their models. Options are built from actions alone.

    Attributes:
        events: Each a state, a list of states, or a function from an observation to True or False.
            An event occurs on the step that makes it true. By default every state is one.
        intrinsic_scale: τ.
        event_value: What its event is worth to an option, beside the task's rewards on the way.
            Set it above those, or they draw the options away from their events.
        step_cost: What the behaviour pays for each step. It makes untried actions look good.
        option_steps: An option is given up after this many steps.
        outcome_slots: How many end states each model tells apart. Any more share the last slot.
    """

    wide_work = True

    events: Any = static(None, optional(conditions_domain))
    intrinsic_scale: Scalar = param(0.5, NON_NEGATIVE)
    event_value: Scalar = param(1.0, NON_NEGATIVE)
    step_cost: Scalar = param(0.01)
    learning_rate: Any = param(0.2, RATE)
    discount: Scalar = param(0.95, Interval(0, 1, open_low=True))
    epsilon: Any = param(0.1, RATE)
    option_steps: int = param(50, COUNT)
    outcome_slots: int = static(12, Interval(1, 1024, integer=True))

    def init(self, key: PRNGKeyArray, spec: Spec) -> SkillState:
        events = len(resolved("events", self.events, len(table(self, spec))))
        slots = (1 if self.events is None else self.outcome_slots) * events
        skills = Skills(
            initiation=table(self, spec, events) != 0,
            q=table(self, spec, spec.num_actions, events),
            rewards=table(self, spec, events),
            arrivals=table(self, spec, slots),
            outcomes=jnp.full(slots, _FREE, jnp.int32),
            outcome_values=jnp.zeros(slots),
        )
        q, zero = table(self, spec, spec.num_actions + events), jnp.int32(0)
        return SkillState(q, skills, jnp.int32(NO_OPTION), zero, jnp.zeros(events, bool), zero)

    def uniforms_per_step(self, spec: Spec) -> int:
        return 2

    def begin_episode(self, state: SkillState, obs: Array) -> SkillState:
        return state.replace(option=jnp.int32(NO_OPTION))

    def act(self, noise: Noise, state: SkillState, obs: Array) -> tuple[Any, Array, Any]:
        actions, running = state.skills.q.shape[1], state.option
        holds, available = self._holding(state, obs), at(state.skills.initiation, obs)
        stops = at((holds & ~state.held) | ~available, running)
        chooses = (running == NO_OPTION) | stops | (state.elapsed >= self.option_steps)
        values = _available(at(state.q, obs), available)
        choice = ops.draw_epsilon_greedy(noise[0], values, rate_at(self.epsilon, state.steps))
        option = jnp.where(chooses, jnp.maximum(choice - actions, NO_OPTION), running)
        skilled = ops.draw_epsilon_greedy(
            noise[1], at(state.skills.q, obs, slice(None), option), 0.0
        )
        action = jnp.where(option == NO_OPTION, choice, skilled)
        elapsed = jnp.where(chooses, 0, state.elapsed) + 1
        state = state.replace(option=option, elapsed=elapsed, held=holds)
        return state, action, {"option": option, "chose_option": chooses & (option != NO_OPTION)}

    def update(self, state: SkillState, transition: Transition) -> tuple[SkillState, Signals]:
        t, s, rate = transition, state.skills, rate_at(self.learning_rate, state.steps)
        occurred = self._holding(state, t.next_obs) & ~state.held
        stops, paid = occurred | t.terminated, t.reward - self.step_cost
        onwards = at(s.initiation, t.next_obs) & ~jnp.asarray(t.terminated)
        available = at(s.initiation, t.obs) | occurred | onwards
        ahead = jnp.where(t.terminated, 0, largest(_available(at(state.q, t.next_obs), onwards)))

        value, best = at(s.q, t.obs, t.action), largest(at(s.q, t.next_obs))
        follows = rate * (occurred | (available & (value >= largest(at(s.q, t.obs)))))
        pursued = t.reward + self.discount * self.event_value * occurred
        target = ops.td_target(pursued, self.discount, best, stops)
        value += rate * available * (target - value)
        rewards = at(s.rewards, t.obs)
        on_the_way = ops.td_target(paid, self.discount, at(s.rewards, t.next_obs), stops)
        rewards += follows * (on_the_way - rewards)
        # Each barrier keeps XLA from working values out again for every entry that uses them.
        occurred, stops, follows, available, ahead, value, rewards = barrier(
            (occurred, stops, follows, available, ahead, value, rewards)
        )
        by_slot = s.outcomes.size // len(occurred), len(occurred)
        before, later = at(s.arrivals, t.obs), at(s.arrivals, t.next_obs)
        rates = barrier(jnp.tile(follows, by_slot[0]))

        def backed_up(ends_in: Array) -> Array:
            return before + rates * (self.discount * ends_in - before)

        def arrive(model: Any) -> Any:
            """Redo the models on the rare step where an option ends."""
            _, outcomes, worth, _ = model
            slot = _slots(outcomes.reshape(by_slot), t.next_obs) & occurred
            foreseen = total(slot * before.reshape(by_slot)) / self.discount
            return (
                backed_up(jnp.where(stops, slot, later.reshape(by_slot)).ravel()),
                jnp.where(slot.ravel(), jnp.int32(t.next_obs), outcomes),
                jnp.where(slot.ravel(), ahead, worth),
                self.intrinsic_scale * occurred * jnp.maximum(1 - foreseen, 0),
            )

        model = backed_up(later), s.outcomes, s.outcome_values, jnp.zeros_like(rewards)
        arrivals, outcomes, worth, intrinsic = when(largest(stops), arrive, model)

        q, actions = at(state.q, t.obs), s.q.shape[1]
        direct = paid + total(intrinsic) + self.discount * ahead
        direct, modelled = barrier((direct, rewards + total((arrivals * worth).reshape(by_slot))))
        targets = jnp.concatenate([jnp.full(actions, direct), modelled])
        learns = jnp.concatenate([jnp.arange(actions) == t.action, available])
        q = barrier(q + rate * learns * (targets - q))
        here = barrier(largest(_available(q, available)))

        skills = Skills(
            initiation=put(s.initiation, available, t.obs),
            q=put(s.q, value, t.obs, t.action),
            rewards=put(s.rewards, rewards, t.obs),
            arrivals=put(s.arrivals, arrivals, t.obs),
            outcomes=outcomes,
            outcome_values=jnp.where(outcomes == t.obs, here, worth),
        )
        learned = state.replace(q=put(state.q, q, t.obs), skills=skills, steps=state.steps + 1)
        return learned, t.extras | {"events": occurred, "intrinsic_reward": intrinsic}

    def _holding(self, state: SkillState, obs: Array) -> Bool[Array, " events"]:
        return holding(resolved("events", self.events, len(state.q)), obs)


def _available(q: Float[Array, " choices"], initiation: Bool[Array, " events"]) -> Array:
    mask = jnp.concatenate([jnp.ones(len(q) - len(initiation), bool), initiation])
    return jnp.where(mask, q, -jnp.inf)


def _slots(outcomes: Int[Array, "slots events"], reached: Array) -> Bool[Array, "slots events"]:
    """Mark each event's slot for a state: its own, or the first free one, or else the last."""
    is_before = (outcomes != reached) & (outcomes != _FREE)  # free slots come after all others
    places = jnp.arange(len(outcomes), dtype=jnp.int32)[:, None]
    return places == -largest(jnp.where(is_before, 1 - len(outcomes), -places))
