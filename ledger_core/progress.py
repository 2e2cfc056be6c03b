"""How long work tells whoever is waiting how far it has come."""

from collections.abc import Callable

# Called with the stage's name, the amount done and the total.
Progress = Callable[[str, int, int], None]


def unreported(stage: str, done: int, total: int) -> None:
    """Nobody is waiting."""
