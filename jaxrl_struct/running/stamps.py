"""Checksums of what runs were made from, so that unlike ones are never mixed."""

import dataclasses
import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.running.describing import digest, lasting_json
from jaxrl_struct.running.plan import Plan


@dataclasses.dataclass
class Origins:
    """What runs depend on besides their configuration.

    Attributes:
        codes: For each group, a function that returns a digest of what it computes.
        starts: The runs' `Starts`, if they have any.
    """

    codes: list[Callable[[], str]] = dataclasses.field(default_factory=list)
    starts: Any = None
    final_states: bool = False

    def stamps(self, plan: Plan, config: Mapping[str, Any]) -> NDArray[np.uint64]:
        """Return a number for each seed. Its high half is common to all seeds."""
        names, codes = [axis.names for axis in plan.axes], [code() for code in self.codes]
        shared, by_seed = self.starts.by_seed() if self.starts else ([], [])
        common = digest((lasting_settings(config), self.final_states, names, codes), shared)
        own = np.uint32(0)
        for array in by_seed + [np.asarray(axis.values) for axis in plan.seed_axes]:
            pairs = zip(array, np.broadcast_to(own, len(array)), strict=True)
            own = np.fromiter((zlib.crc32(row.tobytes(), int(x)) for row, x in pairs), np.uint32)
        return np.broadcast_to(np.uint64(int(common[:8], 16) << 32) | own, len(plan.seeds))


def lasting_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a configuration that stays when seeds are added."""
    kept = {**config, "seeds": None, "start": config.get("start") is not None}
    return json.loads(lasting_json(kept))
