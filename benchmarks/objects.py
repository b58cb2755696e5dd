"""Objects, memory, programs, language and a population: one core, one run."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.timing import CORES, on_cores, seconds

COLUMNS = ("model", "task", "first call, s", "warm, µs", "for each")
AGENTS = (
    "DOORmax",
    "FactoredRMax",
    "BeamPlanner",
    "DeepSymbolic",
    "DeepSymbolic, pixels",
    "Progressive",
    "Interpreter",
    "LevelledPPO",
)
TRAINED = (
    "InteractionNetwork",
    "RelationNetwork",
    "ProgrammableNetwork",
    "NTMCell",
    "DNCCell",
    "InferSent",
    "SelfAttentive",
)
UPDATES = 200

type Case = tuple[str, Callable[[], Any], int, str]


def rows() -> Iterator[tuple[str, ...]]:
    for name in (*AGENTS, *TRAINED, "Ethnocentrism"):
        yield on_cores(CORES[:1], measure, name).result()


def measure(name: str) -> tuple[str, ...]:
    case = swept if name in AGENTS else trained if name in TRAINED else evolved
    task, call, count, unit = case(name)
    first = seconds(call)
    return name, task, f"{first:.1f}", f"{1e6 * seconds(call) / count:,.1f}", unit


def swept(name: str) -> Case:
    import jax

    import jaxrl_struct as jrs
    from jaxrl_struct.experiments import garnelo2016, kansky2017, reed2016, rusu2016

    agents, fields = jrs.agents, {}
    match name:
        case "BeamPlanner":
            schemas = agents.learn_schemas(*kansky2017.recorded(0, 50_000), num_actions=3)
            agent, task, steps = agents.BeamPlanner(schemas=schemas), "SchemaBreakout", 1500
        case "DeepSymbolic":
            agent, task, steps = agents.DeepSymbolic(), "CrossesAndCircles", 20_000
        case "DeepSymbolic, pixels":
            agent = agents.DeepSymbolic(detector=garnelo2016.detector_from(jax.random.key(0)))
            task, steps, fields = "CrossesAndCircles", 20_000, {"view": "pixels"}
        case "Progressive":
            agent, task, steps = rusu2016.learner("progressive"), "WallPong", 51_200
        case "Interpreter":
            env, params = jrs.make("Sorting")
            episodes = [(key, params) for key in jax.random.split(jax.random.key(0), 8)]
            calls = agents.record_calls(jrs.envs.BUBBLE_SORT, env, episodes)
            weights = reed2016.fitted(jax.random.key(0), calls, reed2016.UPDATES)
            agent = agents.Interpreter(core=reed2016.CORE, weights=weights)
            task, steps = "Sorting", 20_000
        case "LevelledPPO":
            agent = agents.LevelledPPO(network=jrs.networks.WordPointer(), rollout_length=16)
            task, steps = "Teacher", 20_480
        case _:
            agent, task, steps = getattr(agents, name)(), "Taxi", 3000
    call = partial(
        jrs.sweep, agent, *jrs.make(task, **fields), seeds=1, steps=steps, progress=False
    )
    return task, call, steps, "step"


def trained(name: str) -> Case:
    """Time an experiment's own training, with little data."""
    import jaxrl_struct as jrs
    from jaxrl_struct.experiments import (
        battaglia2016,
        denil2017,
        entailment,
        graves2014,
        graves2016,
        santoro2017,
    )
    from jaxrl_struct.experiments.supervised import with_outputs

    networks = jrs.networks
    physics = with_outputs(networks.InteractionNetwork(pooled=False), 2)
    relations = with_outputs(networks.RelationNetwork((128,) * 3, (128,) * 2), 10)
    task, run, lesson = {
        "InteractionNetwork": (
            "n-body",
            battaglia2016.predicted,
            battaglia2016.Physics(network=physics, scenes=10),
        ),
        "RelationNetwork": (
            "Sort-of-CLEVR",
            santoro2017.examined,
            santoro2017.Quiz(network=relations, batch=64, tests=1),
        ),
        "ProgrammableNetwork": (
            "Reach",
            denil2017.reached,
            denil2017.lessons(UPDATES)["programmable"],
        ),
        "NTMCell": ("copying", graves2014.copied, graves2014.lessons(UPDATES)["NTM"]),
        "DNCCell": ("traversal", graves2016.traversed, graves2016.lessons(UPDATES)["DNC"]),
        **{
            type(encoder).__name__: (
                "entailment",
                entailment.judged,
                entailment.Reading(network=entailment.Judge(encoder), batch=64),
            )
            for encoder in (networks.InferSent(), networks.SelfAttentive())
        },
    }[name]
    call = partial(jrs.map_runs, run, lesson.replace(updates=UPDATES), seeds=1, batch_size=1)
    return task, call, UPDATES, f"update on {lesson.batch}"


def evolved(_: str) -> Case:
    import jaxrl_struct as jrs

    world = jrs.populations.Ethnocentrism()
    call = partial(jrs.map_runs, jrs.populations.evolve, world, seeds=1, batch_size=1)
    return "50 × 50", call, world.periods, "period"
