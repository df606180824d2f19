"""A merge request's reviews, from one push to the next.

`spots`, `meaning`, `tracking` and `reading` are pure: what is the same, and what a model has read.
`ledger` is what the bot remembers, `markers` what the forge does, and `posting` writes there.
"""
