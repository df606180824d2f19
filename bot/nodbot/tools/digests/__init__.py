"""The figures of a digest: its window, what the repositories did, and what the bot's runs did."""
