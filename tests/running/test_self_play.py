import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from flax import linen as nn

import jaxrl_struct as jrs
from jaxrl_struct.agents import AlphaZero
from jaxrl_struct.agents.games import Lessons
from jaxrl_struct.envs.games import Game, random_moves
from jaxrl_struct.envs.tic_tac_toe import solved_positions
from jaxrl_struct.running.describing import as_json
from jaxrl_struct.running.self_playing import fresh_training, results_of_moves

AGENT, GAME, KEY = AlphaZero(), "tic_tac_toe", jax.random.key(0)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained():
    return jrs.self_play(AGENT, GAME, seeds=[5], iterations=60)


def optimal_share(player):
    positions, optimal = solved_positions()
    return optimal[np.arange(len(optimal)), player.moves(KEY, positions)].mean()


def test_minimax_finds_the_known_positions_and_that_every_opening_draws():
    positions, optimal = solved_positions()
    assert len(optimal) == 5478 - 958  # all legal positions, less the finished ones
    assert optimal[0].all()
    chance = (optimal.sum(1) / positions.legal_action_mask.sum(1)).mean()
    assert chance == pytest.approx(0.57965, abs=1e-5)


def test_self_play_learns_tic_tac_toe_and_search_improves_on_the_network(trained):
    run = trained.sel(seed=5)
    alone, searching = (jrs.Player.of(run, AGENT, search) for search in (False, True))
    assert 0.95 < optimal_share(alone) < optimal_share(searching)
    assert alone.against().lost < 0.02
    assert alone.against(alone, games=10) == (0, 1, 0)
    assert run["value_loss"][-10:].mean() < run["value_loss"][0] / 2


def test_a_match_between_random_movers_gives_the_known_share_of_draws(trained):
    player = jrs.Player.of(trained.sel(seed=5), AGENT)
    score = player.against(games=20_000, random_opening=9)
    assert score == pytest.approx(((1 - 8 / 63) / 2, 8 / 63, (1 - 8 / 63) / 2), abs=0.012)


def test_results_change_sign_with_the_mover_and_stop_at_the_end_of_a_game():
    rewards, signs = jnp.array([0, 0, 1, 0, 0.0]), jnp.array([-1, 1, 0, -1, -1.0])
    results = results_of_moves(rewards[:, None], signs[:, None], jnp.array([0.5]))
    assert results[:, 0].tolist() == [-1, 1, 1, 0.5, -0.5]


def test_training_resumed_from_a_file_equals_one_longer_run_whatever_else_is_swept(tmp_path):
    whole = jrs.self_play(AGENT, GAME, seeds=2, iterations=3, grid={"learning_rate": [0, 0.003]})
    jrs.save(jrs.self_play(AGENT, GAME, seeds=[1], iterations=2), tmp_path / "half.nc")
    rest = jrs.self_play(AGENT, GAME, seeds=[1], iterations=1, start=jrs.load(tmp_path / "half.nc"))
    same = whole.sel(learning_rate=0.003, seed=[1], drop=True).isel(iteration=[2])
    xr.testing.assert_equal(rest, same)
    kernel = whole["state.weights.params.policy.kernel"]
    assert (kernel.sel(learning_rate=0) != kernel.sel(learning_rate=0.003)).any()


def test_the_sign_follows_who_moves_next():
    game = Game("leduc_holdem")
    positions, move, signs = game.start(KEY, 16), jax.jit(game.move), []
    for key in jax.random.split(KEY, 6):
        after, _, sign = move(key, positions, random_moves(key, positions))
        is_same = after.current_player == positions.current_player
        np.testing.assert_array_equal(sign > 0, is_same & ~after.terminated)
        positions, signs = after, [*signs, *sign.tolist()]
    assert set(signs) == {-1, 0, 1}


def test_poker_trains_with_stakes_in_range_but_is_never_played_by_search():
    agent = AlphaZero(network=jrs.networks.MLP((16,)), simulations=4, moves=4)
    runs = jrs.self_play(agent, "kuhn_poker", seeds=1, iterations=20)
    assert runs["value_loss"].max() <= 1
    assert runs["games_finished"].min() >= 128
    with pytest.raises(ValueError, match="cards"):
        jrs.Player.of(runs.sel(seed=0), agent, search=True)


def test_a_convolutional_network_fits_a_board_and_refuses_a_vector():
    agent = AlphaZero(network=jrs.networks.ConvNet(((8, 3, 1),), (16,)))
    weights = fresh_training(agent, Game("connect_four")).weights["params"]
    assert weights["trunk"]["MLP_0"]["Dense_0"]["kernel"].shape == (6 * 7 * 8, 16)
    with pytest.raises(ValueError, match="rows, columns, channels"):
        jrs.self_play(agent, "kuhn_poker", seeds=1, iterations=1)


def test_the_value_loss_is_a_mean_over_the_moves_that_were_not_random():
    positions = Game(GAME).start(KEY, 4)
    weights = jax.tree.map(jnp.zeros_like, AGENT.init(KEY, positions)[0])
    seen, results = (positions.observation, positions.legal_action_mask), jnp.array([1, 0, 1, 1.0])
    lessons = Lessons(*seen, jnp.eye(4, 9), results, jnp.arange(4) < 2)
    losses = jax.tree.map(float, AGENT.losses(weights, lessons))
    assert losses == pytest.approx({"policy_loss": np.log(9), "value_loss": 0.5})


def test_networks_are_described_alike_in_every_process():
    assert "0x" not in as_json(jrs.networks.MLP())


def test_a_run_that_diverges_is_reported():
    with pytest.raises(jrs.FailedRunsError):
        jrs.self_play(AlphaZero(learning_rate=1e30), GAME, seeds=1, iterations=2)


@pytest.mark.parametrize(
    ("agent", "game", "cause"),
    [
        (AGENT, "tictactoe", "tic_tac_toe"),
        (AGENT, "2048", "not a game for two"),
        (AlphaZero(batch_size=100), GAME, "must divide"),
        (AlphaZero(network=jrs.networks.MLP({8})), GAME, "hashable"),
        (AlphaZero(games=2**20, simulations=10_000), GAME, "fewer games"),
        (AlphaZero(network=nn.BatchNorm(use_running_average=True)), GAME, "batch norm"),
        (AlphaZero(network=nn.Dropout(0.5, deterministic=False)), GAME, "dropout"),
        (AlphaZero(network=jrs.networks.ConvNet(padding="VALID")), GAME, "to nothing"),
        (jrs.agents.QLearning(), GAME, "AlphaZero"),
    ],
)
def test_bad_requests_are_refused_by_name(agent, game, cause):
    with pytest.raises(ValueError, match=cause):
        jrs.self_play(agent, game, seeds=1, iterations=1)


def test_stored_runs_only_go_on_with_their_own_game_and_network(trained):
    with pytest.raises(ValueError, match="trained on tic_tac_toe"):
        jrs.self_play(AGENT, "connect_four", seeds=[5], iterations=1, start=trained)
    with pytest.raises(ValueError, match="keep the network"):
        jrs.Player.of(trained.sel(seed=5), AlphaZero(network=jrs.networks.MLP((8, 8))))
    other = AlphaZero(network=jrs.networks.MLP(activation=nn.tanh))
    with pytest.raises(ValueError, match="another network"):
        jrs.Player.of(trained.sel(seed=5), other)
    with pytest.raises(ValueError, match="another network"):
        jrs.self_play(other, GAME, seeds=[5], iterations=1, start=trained)
    assert jrs.Player.of(trained.sel(seed=5), AlphaZero(games=256, learning_rate=lambda _: 0.0))
    with pytest.raises(ValueError, match="select one seed"):
        jrs.Player.of(trained, AGENT)


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pgx", None)
    with pytest.raises(ValueError, match=r"pip install '\.\[games\]'"):
        Game(GAME)
