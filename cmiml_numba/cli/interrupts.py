"""Ending a command on Ctrl-C even within a long call to LAPACK, which Python cannot interrupt."""

from __future__ import annotations

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cmiml_numba.runtime.progress import INTERRUPT_WATCH

INTERRUPTED = 130
# Seconds that Python gets to raise KeyboardInterrupt, which lets the command tidy up.
_PATIENCE = 1.5


@contextmanager
def prompt_interrupts(say: Callable[[], None]) -> Iterator[None]:
    """If Ctrl-C cannot raise KeyboardInterrupt in time, call ``say`` and end the process.

    Files are written under another name and then renamed, so none is left half written. A program that
    handles the signal itself, or calls from another thread, is left alone.
    """
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    raised = threading.Event()

    def interrupt(*_: Any) -> None:
        raised.set()
        raise KeyboardInterrupt

    def watch() -> None:
        # The signal's number is written here at once, whatever the main thread is doing. 0 says stop.
        while (number := reader.recv(1)[0]) != 0:
            if number == signal.SIGINT and not raised.wait(_PATIENCE):
                try:
                    say()
                finally:
                    os._exit(INTERRUPTED)

    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        watcher = threading.Thread(target=watch, name=INTERRUPT_WATCH, daemon=True)
        watcher.start()
        signal.signal(signal.SIGINT, interrupt)
        earlier = signal.set_wakeup_fd(writer.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(earlier)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            writer.send(b"\0")
            watcher.join()
