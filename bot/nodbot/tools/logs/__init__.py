"""Boils a log of any size down to a summary. `mining.Miner` is the way in."""
