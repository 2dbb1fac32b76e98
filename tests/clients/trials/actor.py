"""A lasting client on a thread of its own."""

import sys
import time
import traceback
from threading import Event, Thread

from parties import POLL_S


class Actor(Thread):
    """Has its `client` connect again and again, whenever it is awake and `doors` are open."""

    def __init__(self, name, client, doors):
        super().__init__(name=name, daemon=True)
        self.client, self.doors = client, doors
        self.is_awake, self.error = True, None
        self._interrupted, self._dismissed = Event(), Event()
        self.start()

    def run(self):
        try:
            while not self._dismissed.is_set():
                self._interrupted.clear()
                if self.doors.wait(POLL_S) and self.is_awake:
                    self.client.converse(self._goes_on)
                    time.sleep(POLL_S)
                elif not self.is_awake:
                    time.sleep(POLL_S)
        except BaseException as error:
            self.error = error

    def _goes_on(self):
        return self.is_awake and not self._interrupted.is_set() and not self._dismissed.is_set()

    def interrupt(self):
        """Ends its present connection abruptly."""
        self._interrupted.set()

    def dismiss(self):
        self._dismissed.set()

    def whereabouts(self):
        frame = sys._current_frames().get(self.ident)
        return "".join(traceback.format_stack(frame, 3)) if frame else "  it has ended\n"

    def check(self):
        if self.error:
            raise AssertionError(f"{self.name} has failed: {self.error!r}") from self.error
