"""Keeping a file's name as text in every message, whatever it holds."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click


def escaped(line: str) -> str:
    """`line` with escapes for control characters, and for those that the console lacks."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def _escaping_errors() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        if not isinstance(error, click.exceptions.NoArgsIsHelpError):  # whose message is the help
            error.message = escaped(error.message)  # type: ignore[misc]
        raise


class EscapingGroup(click.Group):
    """Escapes every error message, click's own included."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _escaping_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _escaping_errors():
            return super().invoke(ctx)
