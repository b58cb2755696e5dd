"""Sentence encoders, and reading SNLI."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import jaxrl_struct as jrs
from jaxrl_struct.language import read_snli
from jaxrl_struct.networks import InferSent, SelfAttentive, WordEncoder, attention_penalty

pytestmark = pytest.mark.slow


TOKENS = np.array([[3, 1, 4, 0], [4, 1, 3, 0], [5, 0, 0, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize(
    "encoder",
    [WordEncoder(), InferSent(units=4), SelfAttentive(units=4)],
    ids=lambda x: type(x).__name__,
)
def test_padding_changes_nothing_and_an_empty_sentence_gives_zeros(encoder):
    weights, apply = jax.jit(encoder.init)(jax.random.key(0), TOKENS), jax.jit(encoder.apply)
    vectors = apply(weights, TOKENS)
    np.testing.assert_allclose(apply(weights, np.pad(TOKENS, ((0, 0), (0, 3)))), vectors, atol=1e-6)
    assert vectors.any(1).tolist() == [True, True, True, False]
    assert np.allclose(vectors[0], vectors[1], atol=1e-5) == (type(encoder) is WordEncoder)
    assert np.isnan(apply(weights, TOKENS + 17)).any()


def test_only_whole_numbers_in_the_vocabulary_are_tokens():
    tokens = np.array([[19, 0], [20, 0], [-1, 0], [3 / 255, 0]])  # an agent scales bytes to [0, 1]
    vectors = jax.jit(WordEncoder().init_with_output)(jax.random.key(0), tokens)[0]
    assert np.isnan(vectors).any(1).tolist() == [False, True, True, True]


def test_a_frozen_encoder_has_no_gradient():
    weights = WordEncoder().init(jax.random.key(0), TOKENS)
    for freeze in (False, True):
        slopes = jax.grad(lambda w, x=freeze: WordEncoder(freeze=x).apply(w, TOKENS).sum())(weights)
        assert jax.tree.leaves(slopes)[0].any() != freeze


@pytest.mark.parametrize("name", [None, "reader"])
def test_old_momentum_moves_no_frozen_encoder_even_inside_another_module(name):
    def trained(freeze, start=None):
        network = nn.Sequential([WordEncoder(freeze=freeze, name=name), nn.Dense(4)])
        agent = jrs.agents.A2OC(network=network, num_envs=8, optimiser="adam")
        task = jrs.make("Teacher", levels=np.eye(7)[0])
        return jrs.sweep(agent, *task, seeds=1, steps=640, start=start, final_states=True)

    before = trained(False)
    after = trained(True, before)
    kept = {x: after[x].equals(before[x]) for x in after if ".weights.network." in x}
    assert kept == {x: "Embed" in x for x in kept}
    assert sorted(kept.values()) == [False, False, True]


def test_the_penalty_is_zero_only_for_distinct_single_words():
    assert attention_penalty(jnp.eye(2, 4)) == 0
    assert attention_penalty(jnp.full((2, 4), 0.25)) == 2 * 0.75**2 + 2 * 0.25**2


def line(one, other, label):
    pair = {"pairID": "x", "sentence1": one, "sentence2": other, "gold_label": label}
    return json.dumps(pair, ensure_ascii=False)


LINES = [
    line("A café, open.", "A dog", "neutral"),
    line("b", "c", "-"),
    line("dog", "a", "contradiction"),
]


@pytest.mark.parametrize(
    ("encoding", "end"),
    [
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n\r\n"),
        ("cp1252", "\r\n"),
        ("utf-8", "\r"),
    ],
)
def test_snli_reads_the_same_however_it_was_saved(encoding, end, tmp_path):
    (path := tmp_path / "train.jsonl").write_bytes(end.join(LINES).encode(encoding))
    pairs = read_snli(path)
    assert pairs.vocabulary[2:] == ("a", "café", ",", "open", ".", "dog")
    assert pairs.premises.tolist() == [[2, 3, 4, 5, 6], [7, 0, 0, 0, 0]]
    assert pairs.hypotheses[:, :2].tolist() == [[2, 7], [2, 0]]
    assert (pairs.labels.tolist(), pairs.dropped) == ([1, 2], 1)
    path.write_text(line("a cat", "dog", "entailment"))
    assert read_snli(path, pairs.vocabulary).premises.tolist() == [[2, 1]]


def test_snli_reads_the_same_words_however_they_were_typed(tmp_path):
    typed = line("Cafe\u0301 isn\u2019t", "café isn't", " Neutral ")
    (path := tmp_path / "train.jsonl").write_text(typed, encoding="utf-8")
    pairs = read_snli(path)
    assert pairs.premises.tolist() == pairs.hypotheses.tolist() == [[2, 3, 4, 5]]
    assert pairs.labels.tolist() == [1]


@pytest.mark.parametrize(
    "bad",
    [
        LINES[0][:30],
        line("a", "b", "maybe"),
        line("a", None, "neutral"),
        "[]",
        line("a " * 201, "b", "neutral"),
    ],
    ids=range(5),
)
def test_a_bad_line_is_named(bad, tmp_path):
    (path := tmp_path / "dev.jsonl").write_text(f"{LINES[0]}\n\n{bad}\n", encoding="utf-8")
    with pytest.raises(ValueError, match="line 3"):
        read_snli(path)
