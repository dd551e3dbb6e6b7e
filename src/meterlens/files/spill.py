"""Temporary folders for what does not fit in memory."""

import shutil
import tempfile
import weakref
from itertools import count
from pathlib import Path


class SpillFolder:
    """A private folder that is removed when its last user lets go of it, or when the program ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="meterlens-"))
        self._numbers = count()
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def new_file(self, suffix: str) -> Path:
        return self.path / f"{next(self._numbers):06}{suffix}"
