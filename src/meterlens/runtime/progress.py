"""Progress for long work. It is silent unless the command line has installed a display."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

Item = TypeVar("Item")
Advance = Callable[[float], None]


class Display:
    """Shows nothing; the command line's subclass draws on standard error."""

    def note(self, message: str) -> None:
        return

    def task(self, title: str, total: float | None) -> AbstractContextManager[Advance]:
        return nullcontext(lambda amount: None)


_displays = [Display()]


@contextmanager
def shown_on(display: Display) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()


def note(message: str) -> None:
    """Tell the user one line, such as what was inferred about a file."""
    _displays[-1].note(message)


def task(title: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """A bar for the length of a `with` block, which yields the function that advances it."""
    return _displays[-1].task(title, total)


def tracked(items: Iterable[Item], title: str, total: float | None = None) -> Iterator[Item]:
    with task(title, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
