"""Drives runs: the runner, the judge, timers and the outbox."""
