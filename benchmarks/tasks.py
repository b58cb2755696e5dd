"""A task that suits each agent at its defaults."""

from typing import Any

# The Atari presets need the emulator, which runs on the host.
ON_THE_HOST = ("atari-dqn", "atari-option-critic", "atari-a2oc")
_BY_AGENT = {
    "beam-planner": "SchemaBreakout",
    "ball-follower": "SchemaBreakout",
    "deep-symbolic": "CrossesAndCircles",
    "levelled-ppo": "Teacher",
    "tabular-self-play": "Hallway",
    "asymmetric-self-play": "LightKey",
    "r-max": "FourRooms",
    "zero-order": "CartPole-v1",
    "courier": "Delivery",
    "td-lambda": "Conditioning",
    "mixture-of-experts": "RuleLearning",
}
_BY_FAMILY = {
    "clustering": "GoalGrid",
    "flat": "FourRooms",
    "options": "FourRooms",
    "skills": "ContextRooms",
    "tasksets": "TwoPhaseTransfer",
    "deep": "Breakout-MinAtar",
    "goals": "KeyDoor",
    "curricula": "PointSpiral",
    "exploration": "Battle",
    "objects": "Taxi",
}


def task_for(name: str, kind: Any) -> str:
    """Return the task's name, given an entry of `AGENTS`."""
    return _BY_AGENT.get(name, _BY_FAMILY[kind.__module__.split(".")[2]])
