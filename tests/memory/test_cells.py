"""External memories, with their gates set by hand and inside our agents."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import jaxrl_struct as jrs
from jaxrl_struct import ops
from jaxrl_struct.experiments import graves2014, graves2016
from jaxrl_struct.networks import DNCCell, NTMCell
from jaxrl_struct.networks.memory import dnc_access

pytestmark = pytest.mark.slow


KEY = jax.random.key(0)
BACKWARD, CONTENT, FORWARD = np.eye(3, dtype=np.float32)
ITEMS = np.eye(4, dtype=np.float32)


def test_allocation_equals_the_papers_sorted_product():
    for usage in np.random.default_rng(0).integers(0, 5, (20, 6)) / 4:
        order, expected = np.argsort(usage, stable=True), np.zeros(6)
        expected[order] = (1 - usage[order]) * np.cumprod(np.r_[1, usage[order][:-1]])
        np.testing.assert_allclose(ops.by_allocation(jnp.array(usage)), expected, atol=1e-5)


def test_a_shift_wraps_and_sharpens():
    found = ops.shifted(jnp.array([0.0, 0, 0, 1]), jnp.array([0.1, 0.2, 0.7]), jnp.array([2.0]))
    np.testing.assert_allclose(found, np.array([49, 0, 1, 4]) / 54, atol=1e-6)


def test_writes_fill_slots_in_turn_links_replay_them_and_a_freed_slot_is_reused():
    _, memory, heads = DNCCell(slots=4, width=4).initialize_carry(KEY, (1,))

    def step(add=None, mode=CONTENT, key=ITEMS[0], free=0.0):
        nonlocal memory, heads
        writing = key, 1.0, 1.0, float(add is not None), np.ones(4), key if add is None else add
        memory, heads = dnc_access(memory, heads, writing, (key[None], 50.0, free, mode[None]))
        assert heads["write"].sum() <= 1 + 1e-5
        return heads["write"].round(3).tolist(), heads["reads"].round(3).tolist()

    assert [step(item)[0] for item in ITEMS[:3]] == ITEMS[:3].tolist()
    replayed = [step(mode=mode)[1] for mode in (CONTENT, FORWARD, FORWARD, BACKWARD)]
    assert replayed == ITEMS[[0, 1, 2, 1]].tolist()
    assert step(ITEMS[3], free=1.0, key=ITEMS[3]) == (ITEMS[1].tolist(), ITEMS[3].tolist())


@pytest.mark.parametrize(
    "cell", [NTMCell(8, 5, 4), DNCCell(8, 5, 4, read_heads=2)], ids=["NTM", "DNC"]
)
def test_weights_fit_a_larger_memory_and_blank_inputs_give_finite_gradients(cell):
    inputs = jnp.zeros((2, 6, 3))
    weights = jax.jit(nn.RNN(cell).init)(KEY, inputs)
    larger = nn.RNN(cell.clone(slots=9))
    slopes = jax.jit(jax.grad(lambda w, x: larger.apply(w, x).sum(), (0, 1)))(weights, inputs)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(slopes))
    assert abs(slopes[1][:, 0]).sum() > 0


def test_ppo_remembers_a_bit_with_a_turing_machine():
    assert graves2014.remembered("NTM", 1, 51_200, memory_length=3)[0, -1] > 0.8


def test_a_copy_task_asks_for_what_it_showed():
    lengths = np.array([1, 3, 4])
    task = map(np.asarray, graves2014.copying(KEY, jnp.array(lengths), 4))
    for length, inputs, targets, asked in zip(lengths, *task, strict=True):
        np.testing.assert_array_equal(targets[asked], inputs[:length, :-1])
        assert inputs[length:].sum() == inputs[length, -1] == 1
        assert asked.argmax() == length + 1


@pytest.mark.parametrize("nodes", [2, 5])
def test_a_traversals_answer_follows_the_edges_that_were_told(nodes):
    made = jax.jit(jax.vmap(graves2016.traversal, (0, None)))(jax.random.split(KEY, 20), nodes)
    for rows, path in zip(*map(np.asarray, made), strict=True):
        told, asked = rows[10 - 2 * nodes : 10], rows[10:]
        edges = {(x[:16].argmax(), x[17]): x[19:].argmax() for x in told}
        assert (len(edges), rows.sum(), asked[:, 19:].sum()) == (2 * nodes, 6 * nodes + 7, 0)
        node = asked[0, :16].argmax()
        assert [node := edges[node, x[17]] for x in asked] == path.argmax(1).tolist()


@pytest.mark.parametrize(("cell", "field"), [(NTMCell, "slots"), (DNCCell, "read_heads")])
def test_a_memory_without_slots_or_heads_is_refused(cell, field):
    agent = jrs.agents.PPO(network=jrs.networks.Recurrent(cell=cell(**{field: 0})))
    with pytest.raises(ValueError, match=field):
        jrs.sweep(agent, *jrs.make("CartPole-v1"), seeds=1, steps=2048)
