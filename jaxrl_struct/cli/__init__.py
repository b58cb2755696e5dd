"""The `jaxrl-struct` command. It imports jax only once a command runs."""

import gc
import sys
from collections.abc import Sequence

import typer

from jaxrl_struct.cli.commands import app

BAD_INPUT, FAILED = 2, 1


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status. Bad input is reported on one line."""
    arguments = sys.argv[1:] if arguments is None else arguments
    gc.set_threshold(200_000)  # importing and tracing make many objects, and little garbage
    try:
        return app(arguments or ["--help"], prog_name="jaxrl-struct", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _report(error.format_message(), BAD_INPUT)
    except (ValueError, OSError) as error:
        return _report(str(error), BAD_INPUT)
    except FloatingPointError as error:
        return _report(
            str(error).replace("keep_failed=True returns", "--keep-failed saves"), FAILED
        )


def _report(message: str, status: int) -> int:
    print("error:", *message.split(), file=sys.stderr)
    return status
