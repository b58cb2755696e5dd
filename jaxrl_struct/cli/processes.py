"""Running several commands at once, and stopping them with this process."""

import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from subprocess import PIPE, STDOUT, Popen
from typing import Any

_SECONDS_TO_TIDY = 3


def output_width() -> int:
    """Return the terminal's columns, or enough for a file to hold a table's rows unwrapped."""
    return shutil.get_terminal_size((200, 1)).columns


def failures(commands: Mapping[str, Sequence[str]], at_once: int) -> list[str]:
    """Run named commands, print each one's output whole, and return the names that failed."""
    waiting, running, statuses = list(commands), {}, {}
    environment = os.environ | {"COLUMNS": str(output_width())}
    with ThreadPoolExecutor(at_once) as readers, ExitStack() as leaving:
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        leaving.callback(signal.signal, signal.SIGTERM, before)
        leaving.callback(_stop, running)
        while waiting or running:
            while waiting and len(running) < at_once:
                name = waiting.pop(0)
                print(f"Started {name}", flush=True)
                child = Popen(
                    commands[name], stdout=PIPE, stderr=STDOUT, text=True, env=environment
                )
                running[readers.submit(child.communicate)] = name, child
            for reading in wait(running, return_when=FIRST_COMPLETED).done:
                name, child = running.pop(reading)
                statuses[name] = child.returncode
                print(f"{name}\n{reading.result()[0]}{_cause(statuses[name])}", end="", flush=True)
    return [name for name in commands if statuses[name]]


def _stop(running: Mapping[Future[Any], tuple[str, Popen[str]]]) -> None:
    wait(running, _SECONDS_TO_TIDY)  # Ctrl-C at a terminal has reached them too
    for _, child in running.values():
        child.terminate()


def _cause(status: int) -> str:
    """A process that a signal ends cannot say why."""
    if status >= 0:
        return ""
    return f"Ended by signal {-status}. If memory ran out, try fewer --jobs.\n"
