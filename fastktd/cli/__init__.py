"""The `fastktd` command."""

from fastktd.cli.commands import main

__all__ = ["main"]
