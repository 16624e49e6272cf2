"""The `metamob-bayes` command."""

import gc
import re
import sys
import warnings
from typing import Annotated, Any, cast

import typer

from metamob_bayes import MetamobError
from metamob_bayes.cli.analyze import analyze
from metamob_bayes.cli.predict import predict
from metamob_bayes.cli.study import study
from metamob_bayes.cli.trees import demo, tree
from metamob_bayes.workflows.versions import version_of

app = typer.Typer(
    help="Learn who benefits from a treatment, from the participant data of a few randomized trials.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = (analyze, predict, tree, study, demo)
for _command in _COMMANDS:
    app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(version_of())
        raise typer.Exit


@app.callback()
def _common(
    _version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    # A short process would spend a quarter of a second searching for garbage. A long one turns this on again.
    gc.freeze()
    gc.disable()
    cast("Any", sys.stdout).reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app()
    except MetamobError as error:
        sys.exit(_fail(_in_command_terms(str(error))))
    except MemoryError:
        sys.exit(_fail("There is not enough memory. Use fewer columns or imputations, or a larger computer."))


def _fail(message: str) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return 1


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {_in_command_terms(str(message))}", file=sys.stderr)


def _in_command_terms(message: str) -> str:
    """Messages name Python's keywords. Here those are options."""
    # A study's methods are written as keywords in its plan.
    commands = [study] if sys.argv[1:2] == ["study"] else _COMMANDS
    keywords = "|".join(name for command in commands for name in command.__annotations__)
    message = message.replace(" with columns=", "")  # The command reads only the columns that it uses.
    message = message.replace("overwrite=True", "--overwrite")
    message = re.sub(
        r"recode=\{'([^']*)': \{(-?\d[^}]*: None)\}\}",
        lambda found: f"--recode {found[1]}={found[2].replace(': None', ':NA').replace(' ', '')}",
        message,
    )

    def as_option(found: re.Match[str]) -> str:
        return (
            f"--{found[1].replace('_', '-')}{' ' * bool(found[2])}{found[2].strip('[]').replace(', ', ',')}"
        )

    return re.sub(rf"(?<![\w'])({keywords})=(\[[^\]]*\]|[^\s,.;:)]?)", as_option, message).replace(
        " of read_ipd", ""
    )
