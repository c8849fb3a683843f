"""Shows progress: as a bar on a terminal, and elsewhere as plain lines."""

import atexit
import sys
import time
from collections.abc import Callable

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table

from tiletune.cli.output import say

_LINE_SECONDS = 60  # between lines, unless a tenth of the work has been done since


class Meter:
    """`time_left` is a function, since a bar asks again while nothing else changes."""

    def __init__(self, time_left: Callable[[], str]) -> None:
        self._time_left = time_left
        self._last = (-1, "", 0.0)

    def show(self, share: float, doing: str) -> None:
        tenth, said, moment = self._last
        is_due = int(10 * share) > tenth or share == 1 or time.monotonic() > moment + _LINE_SECONDS
        if doing and doing != said and is_due:
            self._last = int(10 * share), doing, time.monotonic()
            say(f"tiletune: {doing}, {self._time_left()}")

    def close(self) -> None:
        pass


class Bar(Meter):
    def __init__(self, time_left: Callable[[], str]) -> None:
        super().__init__(time_left)
        self._share, self._doing = 0.0, ""
        self._live = Live(
            get_renderable=self._line,
            console=Console(stderr=True),
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        atexit.register(self.close)  # Ctrl-C would leave the cursor hidden

    def show(self, share: float, doing: str) -> None:
        self._share, self._doing = share, doing

    def close(self) -> None:
        self._live.stop()

    def _line(self) -> Table:
        line = Table.grid(Column(width=12), Column(no_wrap=True), padding=(0, 1))
        line.add_row(ProgressBar(1, self._share), ", ".join(filter(None, [self._doing, self._time_left()])))
        return line


def meter(time_left: Callable[[], str]) -> Meter:
    return Bar(time_left) if sys.stderr.isatty() and not Console(stderr=True).is_dumb_terminal else Meter(time_left)
