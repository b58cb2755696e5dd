"""One step of experience."""

from collections.abc import Mapping
from typing import Any

from flax import struct
from jaxtyping import Array, Bool, Float


class Transition(struct.PyTreeNode):
    """What an agent learns from.

    Attributes:
        next_obs: The observation that the action led to, from before any automatic reset.
        terminated: The task ended, so nothing more can be earned: do not bootstrap.
        truncated: A time limit ended the episode: bootstrap, but end traces and options.
        extras: Whatever `act` returned beside the action.
        feedback: False on a trial whose outcome was not shown.
    """

    obs: Any
    action: Array
    reward: Float[Array, ""]
    next_obs: Any
    terminated: Bool[Array, ""] | bool = False
    truncated: Bool[Array, ""] | bool = False
    extras: dict[str, Any] = struct.field(default_factory=dict)
    feedback: Bool[Array, ""] | bool = True


def available_in(obs: Any, num_actions: int) -> Bool[Array, "... actions"] | None:
    """Return an observation's mask of the actions on offer, if it has one."""
    mask = obs.get("available") if isinstance(obs, Mapping) else getattr(obs, "available", None)
    is_mask = isinstance(mask, Array) and mask.dtype.kind == "b"
    return mask if is_mask and mask.shape[-1:] == (num_actions,) else None  # type: ignore
