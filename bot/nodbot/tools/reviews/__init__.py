"""A merge request's reviews, from one push to the next.

`spots`, `meaning`, `tracking` and `reading` are pure: what is the same, and what a model has read.
`ledger` is what the bot remembers, and `markers` what the forge does.
`fetching`, `posting` and `deciding` are the steps: they read, write `notes`, and approve or merge.
"""
