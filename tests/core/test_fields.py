import jax
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.core import COUNT, checked, static
from jaxrl_struct.core.fields import fields_of
from tests.examples import Learner


@pytest.mark.parametrize("value", [5, 5.0, np.float64(5), np.int8(5), jax.numpy.array(5)])
def test_equal_numbers_become_one_type(value):
    stored = checked(Learner(inverse_temperature=value)).inverse_temperature
    assert (stored.dtype, stored.shape, stored) == (np.float32, (), 5)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, -1, 1e-60, 1e60, "1", None, True, [1, 2]])
def test_a_bad_number_is_refused_by_name(value):
    with pytest.raises(ValueError, match="concentration must be"):
        checked(jrs.agents.JointClustering(concentration=value))


@pytest.mark.parametrize("value", [np.nan, "0.9"])
def test_a_field_without_a_domain_is_still_checked(value):
    with pytest.raises(ValueError, match="discount must be"):
        checked(Learner(discount=value))


def test_a_misspelt_field_suggests_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'concentration'"):
        jrs.agents.JointClustering(concentraton=2)
    with pytest.raises(ValueError, match="did you mean 'bayesian'"):
        checked(jrs.agents.MetaClustering(form="Bayes"))


def test_static_numbers_stay_hashable_python_values():
    class Wide(Learner):
        width: int = static(2, COUNT)

    assert type(checked(Wide(width=np.float32(3))).width) is int
    with pytest.raises(ValueError, match="width must be a whole number"):
        checked(Wide(width=2.5))


@pytest.mark.parametrize("agent", jrs.agents.AGENTS.values())
def test_every_search_range_is_valid(agent):
    for name, field in fields_of(agent).items():
        for end in field.metadata["fit"] or ():
            assert getattr(checked(agent(), {name: end}), name) == pytest.approx(end)


def test_agents_with_the_same_fields_never_share_compiled_code():
    joint, independent = jrs.agents.JointClustering(), jrs.agents.IndependentClustering()
    assert jax.tree.structure(joint) != jax.tree.structure(independent)
    assert jax.tree.structure(joint) == jax.tree.structure(jax.tree.map(float, joint))


def test_a_new_default_in_a_subclass_counts_and_keeps_its_domain():
    class Eager(jrs.agents.JointClustering):
        concentration = 5.0
        discount: float = 0.5

    assert (Eager().concentration, Eager().discount) == (5, 0.5)
    for name in ("concentration", "discount"):
        with pytest.raises(ValueError, match=f"{name} must be"):
            checked(Eager(), {name: -1})


def test_a_new_default_counts_for_a_field_of_any_parent():
    class Mixin(jrs.Agent):
        extra: float = 1.0

    class Both(Mixin, jrs.agents.QLearning):
        learning_rate = 0.25

    assert Both().learning_rate == 0.25
