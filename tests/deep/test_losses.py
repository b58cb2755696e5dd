"""Returns and gradients, against worked numbers and plain implementations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from jax.lax import stop_gradient
from scipy import stats

import jaxrl_struct as jrs
from jaxrl_struct import ops
from jaxrl_struct.agents.deep.on_policy import shuffles
from jaxrl_struct.agents.deep.policies import Gaussian
from jaxrl_struct.networks.sparse import selected_sum

STEPS, ENVS, ACTIONS = 5, 3, 4


@pytest.mark.parametrize(
    ("trace_decay", "expected"),
    [
        (1.0, [1.6494093, 1.68607, 0.693, 0.99, 1.0, 0.297]),
        (0.95, [1.57804829, 1.6715665, 0.693, 0.9702, 1.0, 0.297]),
    ],
)
def test_returns_with_a_cost_a_time_limit_and_an_end(trace_decay, expected):
    rewards, arrivals = np.array([0, 1, 0, 0, 1, 0.0]), np.array([0.5, 0.4, 0.7, 0.6, 0.9, 0.3])
    step, costs = np.arange(6), 0.02 * np.array([1, 0, 1, 0, 0, 1])
    found = ops.lambda_returns(rewards, arrivals, step == 4, step == 2, 0.99, trace_decay, costs)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_clipped_surrogate_is_the_published_minimum():
    change, advantage = np.random.default_rng(0).normal(size=(2, 200)) * 0.4

    def published(change):
        ratio = jnp.exp(change)
        return -jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage).sum()

    ours = jax.value_and_grad(lambda x: ops.clipped_surrogate(x, advantage, 0.2).sum())(change)
    for found, expected in zip(ours, jax.value_and_grad(published)(change), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def played(agent):
    """Return an agent with random weights, and a rollout of random transitions that it chose in."""
    rng, shape = np.random.default_rng(0), (STEPS, ENVS)
    terminated, truncated = np.zeros((2, *shape), bool)
    terminated[1, 0] = truncated[2, 1] = True
    first = np.roll(terminated | truncated, 1, 0)
    obs, next_obs = jnp.asarray(rng.normal(size=(2, *shape, 6)))
    next_obs = jnp.where(
        (terminated | truncated).reshape(*shape, 1), next_obs, jnp.roll(obs, -1, 0)
    )
    state = agent.init(jax.random.key(0), jrs.Spec(ACTIONS), obs[0])
    weights = jax.tree.map(lambda x: jnp.asarray(0.3 * rng.normal(size=x.shape)), state.weights)
    state = state.replace(weights=weights)

    def act(carry, given):
        carry, *chosen = agent.act(given[0], state, carry, *given[1:])
        return carry, chosen

    draws = rng.random((STEPS, 3, ENVS)), obs, first
    actions, extras = jax.lax.scan(act, agent.blank_carry(state, obs[0]), draws)[1]
    rewards = jnp.asarray(rng.normal(size=shape))
    return state, jrs.Rollout(
        obs, actions, rewards, next_obs, terminated, truncated, extras, first=first
    )


def head(weights, name, obs):
    layer = weights["network"]["params"]["Dense_0"]
    features = jax.nn.relu(obs @ layer["kernel"] + layer["bias"])
    return features @ weights[name]["kernel"].T + weights[name]["bias"]


def policy_loss(logits, action, advantage):
    logs = jax.nn.log_softmax(logits)
    return -logs[action] * stop_gradient(advantage) + 0.01 * (jnp.exp(logs) * logs).sum()


def assert_gradients_are_those_of(agent, loss):
    state, rollout = played(agent)
    batch = agent.with_targets(state, rollout)
    ours = jax.jit(jax.grad(lambda weights: agent.loss(state.model, weights, batch)[0]))(
        state.weights
    )
    plain = jax.grad(lambda w: sum(loss(w, rollout, env) for env in range(ENVS)) / (STEPS * ENVS))
    for found, expected in zip(*map(jax.tree.leaves, (ours, plain(state.weights))), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5)


def test_with_one_option_a2oc_has_the_gradients_of_a_flat_actor_critic():
    def flat(weights, r, env):
        loss, earned = 0, None
        for t in reversed(range(STEPS)):
            if t == STEPS - 1 or r.truncated[t, env]:
                earned = stop_gradient(head(weights, "value", r.next_obs[t, env])[0])
            earned = r.reward[t, env] + 0.99 * earned * ~r.terminated[t, env]
            error = earned - head(weights, "value", r.obs[t, env])[0]
            logits = head(weights, "policy", r.obs[t, env])
            loss += policy_loss(logits, r.action[t, env], error) + error**2 / 2
        return loss

    assert_gradients_are_those_of(jrs.agents.A2OC(num_options=1), flat)


def test_a2oc_has_the_gradients_of_its_equations():
    cost = 0.3

    def parts(weights, obs):
        q = head(weights, "value", obs)
        return q, 0.9 * q.max() + 0.1 * q.mean(), jax.nn.sigmoid(head(weights, "termination", obs))

    def by_step(weights, r, env):
        loss, later, options = 0, None, r.extras["option"][:, env]
        for t in reversed(range(STEPS)):
            option, (q, value, stop) = options[t], parts(weights, r.next_obs[t, env])
            if t == STEPS - 1 or r.truncated[t, env]:
                later = (1 - stop[option]) * q[option] + stop[option] * (value - cost)
            else:
                later -= cost * r.extras["chose_option"][t + 1, env]
            later = stop_gradient(r.reward[t, env] + 0.99 * later * ~r.terminated[t, env])
            q, value, stop = parts(weights, r.obs[t, env])
            logits = head(weights, "policy", r.obs[t, env]).reshape(-1, ACTIONS)[option]
            loss += policy_loss(logits, r.action[t, env], later - q[option])
            loss += (later - q[option]) ** 2 / 2
            if not r.first[t, env]:
                before = options[t - 1] if t else 0
                loss += stop[before] * stop_gradient(q[before] - value + cost)
        return loss

    assert_gradients_are_those_of(jrs.agents.A2OC(num_options=3, deliberation_cost=cost), by_step)


def test_the_replay_form_trains_only_its_two_heads_on_the_newest_steps():
    agent = jrs.agents.ReplayOptionCritic(num_options=3, margin=0.2, policy_learning_rate=0.1)
    state, r = played(agent)
    state = state.replace(target=jax.tree.map(lambda x: x / 2, state.weights))

    def by_step(weights, t, env):
        option, obs, after = r.extras["option"][t, env], r.obs[t, env], r.next_obs[t, env]
        stop = jax.nn.sigmoid(head(weights, "termination", after))[option]
        old, q = head(state.target, "value", after), head(state.weights, "value", after)
        goes_on = ~jnp.asarray(r.terminated)[t, env]
        y = r.reward[t, env] + 0.99 * goes_on * ((1 - stop) * old[option] + stop * old.max())
        logits = head(weights, "policy", obs).reshape(-1, ACTIONS)[option]
        loss = policy_loss(logits, r.action[t, env], y - head(weights, "value", obs)[option])
        return loss + goes_on * stop * (q[option] - q.max() + 0.2)

    places = np.indices((STEPS, ENVS)).reshape(2, -1)
    slopes = jax.grad(lambda w: jax.vmap(by_step, (None, 0, 0))(w, *places).sum())(state.weights)
    learned = jax.jit(agent.from_newest)(state, r, True)[0].weights
    for name, before in state.weights.items():
        rate = 0.1 * (name in ("policy", "termination"))
        for new, old, slope in zip(
            *map(jax.tree.leaves, (learned[name], before, slopes[name])), strict=True
        ):
            np.testing.assert_allclose(new, old - rate * slope, atol=1e-4)


def test_the_gaussian_policy_is_scipys():
    mean, spread = np.array([[0.3], [-1.0]]), np.array([[0.5], [2.0]])
    policy, normal = Gaussian(mean, np.log(spread)), stats.norm(mean[:, 0], spread[:, 0])
    action = policy.draw(np.array([[0.2], [0.9]]))
    np.testing.assert_allclose(action[0], normal.ppf([0.2, 0.9]), rtol=1e-5)
    np.testing.assert_allclose(
        policy.log_probability(action), normal.logpdf(action).sum(), rtol=1e-5
    )
    np.testing.assert_allclose(policy.entropy(), normal.entropy().sum(), rtol=1e-5)


@pytest.mark.parametrize("size", [1, 5, 8])
def test_shuffles_put_everything_everywhere_equally_often(size):
    orders = np.asarray(shuffles(jax.random.key(0), 4000, size))
    assert (np.sort(orders) == np.arange(size)).all()
    np.testing.assert_allclose((orders[..., None] == np.arange(size)).mean(0), 1 / size, atol=0.03)


@pytest.mark.parametrize("inputs", [10, 64, 105, 1000, 4096])
def test_selected_sums_and_their_gradients_are_matrix_products(inputs):
    rng = np.random.default_rng(inputs)
    mask = rng.random((6, inputs)) < np.array([0, 0.01, 0.1, 0.5, 0.9, 1])[:, None]
    weights, slopes = (rng.integers(-9, 9, (rows, 3)).astype(np.float32) for rows in (inputs, 6))

    def both(mask, weights):
        sums, back = jax.vjp(lambda w: selected_sum(mask, w), weights)
        return sums, back(slopes)[0]

    sums, gradient = jax.jit(both)(mask, weights)
    np.testing.assert_array_equal(sums, mask @ weights)
    np.testing.assert_array_equal(gradient, mask.T @ slopes)


@pytest.mark.parametrize(
    "options",
    [
        {"strides": (2, 3), "padding": "SAME"},
        {"strides": 2, "padding": "VALID"},
        {"padding": ((0, 2), (1, 0))},
        {"kernel_dilation": 2},
        {"feature_group_count": 2},
    ],
)
def test_our_convolution_has_the_gradients_of_flaxs(options):
    x = jnp.asarray(np.random.default_rng(0).normal(size=(2, 9, 8, 4)))
    theirs = nn.Conv(6, (4, 3), **options)
    ours = theirs.clone(conv_general_dilated=jrs.networks.convolution)
    weights = jax.tree.map(
        lambda w: jnp.sin(jnp.arange(w.size)).reshape(w.shape),
        jax.eval_shape(theirs.init, jax.random.key(0), x),
    )

    def slopes(layer):
        return jax.jit(jax.grad(lambda *given: (layer.apply(*given) ** 2).mean(), (0, 1)))(
            weights, x
        )

    for found, expected in zip(*map(jax.tree.leaves, (slopes(ours), slopes(theirs))), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
