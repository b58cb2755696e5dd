"""The teacher, its curriculum, and pairs of its sentences."""

from itertools import permutations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import jaxrl_struct as jrs
from jaxrl_struct.language import LABELS, WORDS, as_text, entailment_pair
from jaxrl_struct.language.sentences import is_held_out

pytestmark = pytest.mark.slow


KEYS = jax.random.split(jax.random.key(0), 600)


def nouns_asked(text):
    words = text.split()
    if "not" in words:
        return [words[words.index("say") + 1]]
    return words[1::2][:: -1 if "after" in words else 1]


def script(sentence):
    """Yield words, and be sent the replies. It sees nothing else."""
    for noun in nouns_asked(sentence):
        if not sentence.startswith("fetch"):
            yield noun
            continue
        while (yield "look") != f"see {noun}":
            assert (yield "move") == "moved"
        assert (yield "pick") == "taken"


@pytest.mark.parametrize("level", range(7))
def test_a_script_that_sees_only_tokens_always_succeeds(level):
    scramble = np.r_[0, 1 + np.random.default_rng(level).permutation(19)]
    env, params = jrs.make("Teacher", levels=np.eye(7)[level], scramble=scramble, visible=False)
    meaning = np.argsort(scramble)
    for key in KEYS[:25]:
        obs, state = env.reset(key, params)
        learner, reply, done = script(sentence := as_text(meaning[obs[0]])), None, False
        assert len(nouns_asked(sentence)) == [1, 1, 2, 3, 4, 1, 2][level]
        while not done:
            action = scramble[WORDS.index(learner.send(reply))]
            obs, state, reward, done, truncated, _ = env.step(key, state, action, params)
            reply = as_text(meaning[obs[1]])
            assert done or not (truncated or reward or obs[0].any())
        assert reward == 1


def test_a_random_learner_succeeds_by_chance():
    env, params = jrs.make("Teacher", levels=np.eye(7)[0])
    jrs.check_environment(*jrs.make("Teacher"))
    state = env.reset(KEYS[0], params)[1]
    _, _, reward, done, *_ = jax.vmap(lambda x: env.step(KEYS[1], state, x, params))(jnp.arange(20))
    assert (reward.sum(), done.sum()) == (1, 20)


@pytest.mark.parametrize("field", [{"levels": [1, 1]}, {"levels": [0] * 7}, {"scramble": [0, 1]}])
def test_bad_settings_are_named(field):
    with pytest.raises(ValueError, match=next(iter(field))):
        jrs.make("Teacher", **field)


def test_the_curriculum_starts_at_the_bottom_and_unlocks_only_what_is_mastered():
    network = nn.Sequential([jrs.networks.WordSlots(), jrs.networks.MLP((128,))])
    agent = jrs.agents.LevelledPPO(
        network=network, rollout_length=8, minibatches=2, learning_rate=0.003
    )
    task = jrs.make("Teacher", levels=np.eye(7)[2])
    runs = jrs.sweep(agent, *task, seeds=1, steps=102_400, window=2560, final_states=True)
    # Without a memory it cannot tell when to say the second noun.
    assert runs["mastered"][0, 0] < 0.5
    assert runs["state.goals.newest"] == 2


def test_the_curriculum_lets_a_task_begin_its_next_episode():
    env, params = jrs.make("Teacher", levels=np.eye(7)[3])

    class Repeating(type(env)):
        def next_episode(self, key, state, params):
            return params.levels, state

    practice = jrs.agents.LevelledPPO().practice(Repeating(), None, False)
    state = practice.reset_env(KEYS[0], params)[1]
    obs, after = practice.next_episode(KEYS[1], state, params)
    assert (obs.inner.argmax(), after.inner is state.inner) == (3, True)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_fifth_of_the_orders_is_held_out(count):
    orders = np.array(list(permutations(range(1, 9), 4)))
    assert is_held_out(orders, count).mean() == pytest.approx(0.2, abs=0.015)


def test_labels_follow_from_the_text_and_the_splits_share_no_order():
    seen = []
    for held_out in (False, True):
        pairs = jax.device_get(jax.jit(jax.vmap(entailment_pair, (0, None)))(KEYS, held_out))
        seen.append(set())
        for premise, hypothesis, label in zip(
            *(pairs[x] for x in ("premise", "hypothesis", "label")), strict=True
        ):
            order, (a, b) = nouns_asked(as_text(premise)), nouns_asked(as_text(hypothesis))
            absent = len({a, b} - set(order))
            expected = (
                "neutral"
                if absent
                else "entailment"
                if order.index(a) < order.index(b)
                else "contradiction"
            )
            assert (LABELS[label], absent < 2, a != b) == (expected, True, True)
            seen[-1].add(tuple(order))
        np.testing.assert_allclose(np.bincount(pairs["label"]), 200, rtol=0.2)
    assert not seen[0] & seen[1]
