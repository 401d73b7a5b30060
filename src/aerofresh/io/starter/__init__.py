"""The parts of `init` that read a user's files and write the scenario. `studies/init.py` puts them together."""

LABEL = "init"  # what messages call a scenario that is not yet written
