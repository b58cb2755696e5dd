import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from tests.examples import Chain, Learner


class BadPolicy(Learner):
    poison: float = 1.0

    def policy(self, q, obs):
        return super().policy(q, obs) * self.poison / self.poison


class BadState(Learner):
    poison: float = 1.0

    def update(self, q, t):
        return q.at[-1].set(0 / self.poison), {}


class BadAction(Learner):
    poison: float = 1.0

    def act(self, noise, q, obs):
        return q, jnp.where(self.poison == 0, 2, 1), {}


@pytest.mark.parametrize("kind", [BadPolicy, BadState, BadAction])
def test_a_failed_run_is_reported_and_the_others_are_kept(kind):
    options = {"seeds": 3, "episodes": 4, "grid": {"poison": [1, 0]}}
    with pytest.raises(
        jrs.FailedRunsError, match=r"3 of 6 runs failed.*poison=0, seed=0"
    ) as caught:
        jrs.sweep(kind(), Chain(), **options)
    runs = jrs.sweep(kind(), Chain(), keep_failed=True, **options)
    assert runs.identical(caught.value.runs)
    assert runs["failed"].values.tolist() == [[False] * 3, [True] * 3]
    np.testing.assert_array_equal(runs["steps"].isnull().all("episode"), runs["failed"])
    with pytest.raises(jrs.FailedRunsError):
        jrs.simulate(jax.random.key(0), kind(poison=0), Chain(), steps=5)
