"""The notes of a tidy table: flags on its cells, which are formatted last."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from rocformula._core.typing import Bools


@dataclass(frozen=True)
class Note:
    """A caveat. One that ``voids_errors`` makes the errors, limits and tests NaN."""

    text: str
    voids_errors: bool = False


NO_VARIATION = Note("the sample shows no variation in this, so the interval is a point")
RARE_LEVEL = Note("rests on a level with too few subjects for a standard error", voids_errors=True)


@dataclass(frozen=True)
class Notes:
    """Each note with a mask that broadcasts to (covariate rows, columns), in order of addition."""

    masks: frozendict[Note, Bools] = frozendict()

    def add(self, note: Note | str | None, where: ArrayLike = True) -> Notes:
        """Return these notes and one more, unless it is empty or applies nowhere."""
        mask = np.atleast_2d(np.asarray(where, dtype=bool))
        if not note or not mask.any():
            return self
        note = Note(note) if isinstance(note, str) else note
        return Notes(self.masks | {note: mask | self.masks.get(note, False)})

    def __or__(self, other: Notes) -> Notes:
        return reduce(lambda notes, item: notes.add(*item), other.masks.items(), self)

    def get_mask(self, *, voiding_only: bool = False) -> Bools:
        """Return where any note applies, or any that `Note.voids_errors`."""
        masks = (mask for note, mask in self.masks.items() if note.voids_errors or not voiding_only)
        return reduce(np.logical_or, masks, np.zeros((1, 1), dtype=bool))

    def format_cells(self) -> np.ndarray:
        """Return the text of each cell."""
        cells = np.full((1, 1), "", dtype=object)
        for note, mask in self.masks.items():
            cells = np.where(
                mask, np.where(cells == "", note.text, cells + f"; {note.text}"), cells
            )
        return cells
