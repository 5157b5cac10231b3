"""Threads or memory, shared between the files of a batch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Allowance:
    """A quantity lent in parts. Whoever waits for a large part is not overtaken by small ones."""

    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._turn = threading.Lock()
        self._changed = threading.Condition()

    @contextmanager
    def borrow(self, amount: int) -> Iterator[int]:
        amount = min(amount, self.total)
        with self._turn, self._changed:
            self._changed.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield amount
        finally:
            with self._changed:
                self._free += amount
                self._changed.notify()
