import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["never", "always"], ids=["interpreted", "compiled"])
def engine(request, monkeypatch):
    """Run a test on both forms of the kernels. The interpreted one also checks bounds."""
    monkeypatch.setenv("TDOFFLINE_JIT", request.param)


@pytest.fixture(scope="session")
def shared_data():
    """Public data, which is kept outside the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("TDOFFLINE_PUBLIC_DATA", default))
    if not folder.is_dir():
        pytest.skip("no public data: set TDOFFLINE_PUBLIC_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).parent / "cases"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run the command line in an empty folder, and check its exit status."""
    from tdoffline.cli.main import cli as group

    monkeypatch.chdir(tmp_path)

    def run(*args, status=0, input=None):
        result = CliRunner().invoke(group, [str(a) for a in args], input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
