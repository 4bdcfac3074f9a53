"""What earlier versions of the checkpoint format lack, so that no other code has to know of them."""

from typing import Any

import numpy as np

from secjev.checkpoint.format import Architecture, Weights


def migrated(config: dict[str, Any], weights: Weights, version: int) -> tuple[dict[str, Any], Weights]:
    """A model that began in version 1 was not given a record's structure. With weights of zero, it ignores that.

    What else an earlier version lacks has a default that describes it.
    """
    sizes = {name: value for name, value in config["architecture"].items() if name != "structured"}
    if version < 4 and not config["architecture"].get("structured"):
        shapes = Architecture(**sizes).structure_shapes()
        weights = weights | {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    return config | {"architecture": sizes}, weights
