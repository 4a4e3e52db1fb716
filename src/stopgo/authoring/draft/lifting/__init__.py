"""Turns what a handbook states in a fixed shape into declarations, with no model."""

from stopgo.authoring.draft.lifting.lifting import lift
from stopgo.authoring.draft.lifting.values import LeftOut, Lifted

__all__ = ["LeftOut", "Lifted", "lift"]
