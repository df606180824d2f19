"""Contracts: changes whose order, tools and retries are data. `workflows/contract/` runs them.

format -> reading -> checking      a file becomes a template or an instance
commands, opening                  that and a person's values become a `Contract`
using, sealing, breaker            what happens inside its steps; the tools are in `actions/`
audit                              what the journal says of it afterwards
"""
