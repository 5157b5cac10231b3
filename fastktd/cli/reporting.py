"""Running a batch with its lines, its bar and its report."""

import os
from contextlib import ExitStack
from pathlib import Path

import click

from fastktd.batch.jobs import Job, Options, Outcome
from fastktd.batch.planning import why_stray
from fastktd.batch.runner import run_batch
from fastktd.cli.console import Console, explaining_compilation

_INTERRUPTED = 130  # the shell's status for Ctrl-C


def run_and_report(
    jobs: list[Job], strays: list[Path], options: Options, report: Path | None
) -> bool:
    """Run every job, and say whether none failed."""
    try:
        with ExitStack() as stack:
            if report:
                report.parent.mkdir(parents=True, exist_ok=True)
            log = stack.enter_context(report.open("a", encoding="utf-8")) if report else None
            stack.enter_context(explaining_compilation())
            console = Console(sum(job.size for job in jobs), log)
            stack.callback(console.close)
            for path in strays:
                console.tell(path, None, Outcome("skipped", notes=(str(why_stray(path)),)), 0)
            try:
                run_batch(jobs, options, console)
            except KeyboardInterrupt:
                console.close("Interrupted. The same command carries on from here.")
                os._exit(_INTERRUPTED)  # a worker that is compiling cannot be asked to stop
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        raise click.ClickException(f"cannot write the report: {error}") from None
    return not console.counts["failed"]
