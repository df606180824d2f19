"""What goes wrong between the bot and the services. It stands in front of every fake."""

import random
import threading
import time
from collections import Counter

from tests.fakes.http import Response

LOST = "reply lost"  # the request is carried out, and the connection ends with no reply


class Weather:
    """`storm` is the share of requests that fail. `aim` sets a kill on a request to come."""

    def __init__(self, seed, kill):
        self.storm, self.tally, self.serving = 0.0, Counter(), 0
        self._random, self._kill, self._lock = random.Random(seed), kill, threading.Lock()
        self._targets, self._left = (), 0

    def aim(self, services=(), nth=0):
        """Kill at the nth write to one of these, once it is carried out and before the reply."""
        with self._lock:
            self._targets, self._left = services, nth

    def cover(self, name, fake, faults, writes=lambda request: request.method != "GET"):
        """`faults(request)` lists what may be given in place of the reply."""
        respond = fake.respond

        def covered(request):
            fault = self.pick(name, faults(request))
            if isinstance(fault, Response):
                return fault
            response = self.serve(name, lambda: respond(request), writes(request))
            return Response(0) if fault else response

        fake.respond = covered

    def pick(self, name, faults):
        with self._lock:
            if not faults or self._random.random() >= self.storm:
                return None
            fault = self._random.choice(faults)
            self.tally[f"{name} {'lost replies' if fault is LOST else 'failures'}"] += 1
            return fault

    def serve(self, name, work, write):
        with self._lock:
            self.serving += 1
        try:
            return work()
        finally:
            with self._lock:
                self._left -= (counts := write and name in self._targets)
                due = counts and self._left == 0
            if due:
                self._kill()
            with self._lock:
                self.serving -= 1

    def settle(self):
        """Let what a dead bot had sent arrive. Only then may its clock be put forward."""
        time.sleep(0.02)
        while self.serving:
            time.sleep(0.01)
