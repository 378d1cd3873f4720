import pytest
import yaml
from typer.testing import CliRunner

from shunter.cli import app


@pytest.fixture
def run(tmp_path):
    """Run the command line. An argument that is a list of objects stands for a file of them."""

    def run(*arguments, exit_code=0, **options):
        words = []
        for index, argument in enumerate(arguments):
            if isinstance(argument, list):
                (tmp_path / f"{index}.yaml").write_text(yaml.dump_all(argument, Dumper=yaml.CSafeDumper))
            words.append(str(tmp_path / f"{index}.yaml" if isinstance(argument, list) else argument))
        result = CliRunner().invoke(app, words, catch_exceptions=False, env={"COLUMNS": "80"}, **options)
        assert result.exit_code == exit_code, result.output
        return result

    return run
