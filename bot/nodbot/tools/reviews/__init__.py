"""A merge request's reviews, from one push to the next.

`spots`, `tracking` and `reading` are pure: which findings are the same, and what a model has read.
`ledger` is what the bot remembers, `markers` what the forge does, and `posting` writes there.
"""
