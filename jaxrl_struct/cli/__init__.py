"""The `jaxrl-struct` command. It imports jax only once a command runs."""

import gc
import os
import sys
from collections.abc import Sequence

import typer
from platformdirs import user_cache_dir

from jaxrl_struct.cli.commands import app

BAD_INPUT, FAILED = 2, 1
_CACHE_BYTES = 2**30


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status. Bad input is reported on one line."""
    if arguments is None:  # a process of our own, whose settings are ours to make
        arguments = sys.argv[1:]
        _keep_compilations()
    gc.set_threshold(200_000)  # importing and tracing make many objects, and little garbage
    try:
        return app(arguments or ["--help"], prog_name="jaxrl-struct", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _report(error.format_message(), BAD_INPUT)
    except (ValueError, OSError) as error:
        return _report(str(error).replace("overwrite=True", "--overwrite"), BAD_INPUT)
    except FloatingPointError as error:
        return _report(
            str(error).replace("keep_failed=True returns", "--keep-failed saves"), FAILED
        )


def _keep_compilations() -> None:
    """Set JAX's compilation cache, through the variables that a user may have set already."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", user_cache_dir("jaxrl-struct"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


def _report(message: str, status: int) -> int:
    print("error:", *message.split(), file=sys.stderr)
    return status
