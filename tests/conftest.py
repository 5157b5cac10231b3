import pytest
from click.testing import CliRunner

from fastktd.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a scratch folder, check its status, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        words = line.split()
        quick = (
            ["--quality", "fast"]
            if words[0] in ("complete", "denoise", "deconvolve", "enhance")
            else []
        )
        arguments = [words[0], *quick, *words[1:], *map(str, more)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
