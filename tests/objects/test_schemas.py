"""Breakout's rules, and learning and planning with schemas."""

import jax
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents import BeamPlanner, learn_schemas
from jaxrl_struct.envs.schema_breakout import BRICK, PADDLE, SOLID, VELOCITIES
from jaxrl_struct.experiments import kansky2017

pytestmark = pytest.mark.slow


def by_hand(frame, action):
    """One ball at a time, on coordinates."""
    after, solid = frame.copy(), frame[..., SOLID]
    after[..., :SOLID] = after[..., PADDLE] = False
    ((row, paddle),) = np.argwhere(frame[..., PADDLE])
    after[row, np.clip(paddle + action - 1, 2, 10), PADDLE] = True
    gained = lost = False
    for y, x, kind in np.argwhere(frame[..., :SOLID]):
        down, right = VELOCITIES[kind]
        if y == 13:
            lost = True
            continue
        hit = [cell for cell in ((y, x + right), (y + down, x)) if solid[cell]]
        hit = hit or [cell for cell in [(y + down, x + right)] if solid[cell]]
        if down > 0 and y + 1 == row and abs(x - paddle) <= 1:
            down, right, hit = -1, x - paddle, []
        elif hit:
            down *= -1 if any(cell[0] != y for cell in hit) else 1
            right *= -1 if any(cell[1] != x for cell in hit) else 1
        else:
            y, x = y + down, x + right
        after[y, x, VELOCITIES.index((down, right))] = True
        for cell in (cell for cell in hit if frame[cell][BRICK]):
            after[cell][[SOLID, BRICK]], gained = False, True
    return after, int(gained) - int(lost)


@pytest.mark.parametrize("variant", kansky2017.VARIANTS)
def test_the_bit_rules_agree_with_rules_on_coordinates(variant):
    game, names = jrs.make("SchemaBreakout", variant=variant), ("observation", "next_observation")
    run = jrs.simulate(
        jax.random.key(0), jrs.agents.BallFollower(epsilon=0.5), *game, steps=2000, record=names
    )
    steps = [np.asarray(run[name]) for name in (*names, "action", "reward")]
    for frame, found, action, reward in zip(*steps, strict=True):
        expected, earned = by_hand(frame, action)
        served = np.argwhere(found != expected)
        assert earned == reward
        assert not len(served) or (served[:, 0].tolist() == [6] and found[*served[0]])
    assert steps[0][..., :SOLID].sum((1, 2, 3)).max() == (3 if variant == "juggling" else 1)


@pytest.fixture(scope="module")
def learned():
    data = kansky2017.recorded(0, 10_000)
    return learn_schemas(*data, num_actions=3), data


def test_schemas_explain_their_data_and_nearly_all_new_steps(learned):
    schemas, data = learned
    assert kansky2017.errors(schemas, *data) == 0
    assert kansky2017.errors(schemas, *kansky2017.recorded(1, 2000)) < 20


def test_a_planner_with_schemas_juggles_without_having_seen_three_balls(learned):
    game = jrs.make("SchemaBreakout", variant="juggling")
    runs = jrs.sweep(BeamPlanner(schemas=learned[0]), *game, seeds=2, episodes=2)
    assert (runs["steps"] == 300).all()
    assert runs["reward"].mean() > -1


def test_a_rule_of_ones_own_is_recovered_exactly():
    """A cell lights if the action is 1, its left neighbour is lit, and the one above is not."""
    rng = np.random.default_rng(0)
    frames, actions = rng.random((300, 6, 6, 1)) < 0.4, rng.integers(2, size=300)
    padded = np.pad(frames, ((0, 0), (1, 0), (1, 0), (0, 0)))
    lights = padded[:, 1:, :-1] & ~padded[:, :-1, 1:] & (actions == 1)[:, None, None, None]
    schemas = learn_schemas(frames, actions, frames | lights, np.zeros(300), num_actions=2)
    left, not_above, second_action, always = 11, 25 + 7, 51, 52
    assert schemas.targets[:2].tolist() == [0, -1]
    assert set(schemas.literals[0]) == {left, not_above, second_action, always}


def test_random_events_and_wrong_shapes_are_named(learned):
    still, lit = np.zeros((2, 3, 3, 1), bool), np.arange(18).reshape(2, 3, 3, 1) == 0
    with pytest.raises(ValueError, match="sometimes by attribute 0 appearing"):
        learn_schemas(still, [0, 0], lit, [0, 0], num_actions=1)
    with pytest.raises(ValueError, match="sometimes by a reward of 1"):
        learn_schemas(still, [0, 0], still, [0, 1], num_actions=1)
    with pytest.raises(ValueError, match="rewards"):
        learn_schemas(still, [0, 0], still, [0, 2], num_actions=1)
    for agent, message in (
        (BeamPlanner(), "its rules"),
        (BeamPlanner(schemas=learned[0]), "10 attributes"),
    ):
        with pytest.raises(ValueError, match=message):
            jrs.sweep(agent, *jrs.make("Breakout-MinAtar"), seeds=1, steps=1)
