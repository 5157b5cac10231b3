"""The two papers' experiments, as commands that draw plots."""
