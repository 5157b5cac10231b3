"""What the files of a batch share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fastktd.batch.jobs import Mask
from fastktd.batch.masks import Marks
from fastktd.io.limits import Admit
from fastktd.runtime.progress import Report


@dataclass(frozen=True)
class Resources:
    """What the batch lends to one job."""

    admit: Admit
    read_mask: Callable[[Mask], Marks]
    threads: Callable[[], AbstractContextManager[int]]  # waits for this job's share
    report: Report
    draft: Callable[[Path], AbstractContextManager[Path]]


class Allowance:
    """Threads or memory, lent in parts. A wait for a large part is not overtaken by small ones."""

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
