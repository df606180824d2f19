"""From a generator and its journal to the next step. No I/O, clock or threads."""
