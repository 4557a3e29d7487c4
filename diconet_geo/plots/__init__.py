"""Pictures of solutions. Nothing here needs a display."""

from .answers import draw
from .canvas import palette
from .recursion import draw_history, draw_levels
from .slots import draw_slots

__all__ = ["draw", "draw_history", "draw_levels", "draw_slots", "palette"]
