"""Federated learning: did honest training make this client's update?"""

from secjev.packs.pack import Pack, read_wordings
from secjev.packs.updates.rounds import Update, UpdateHistory, read_updates

__all__ = ["PACK", "TASKS", "Update", "UpdateHistory", "read_updates"]

TASKS, _ = read_wordings(__name__)

_ROUND = {"a": (1.0, 0.2, 0.4), "b": (0.7, 0.6, 0.1), "c": (0.9, -0.1, 0.5), "d": (-2.6, -0.7, -1.0)}

PACK = Pack(
    name="updates",
    summary="Whether a federated-learning update was made by an attack",
    tasks=TASKS,
    questions={"attack": TASKS["attack"].question(description=None)},
    states={"update": UpdateHistory().states(_ROUND)["d"]},
    formats=("JSON Lines of round, client and update",),
)
