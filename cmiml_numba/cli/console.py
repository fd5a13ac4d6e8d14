"""The terminal: output that never stops a run, and Ctrl-C that always does."""

import errno
import io
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

from cmiml_numba.runtime.progress import INTERRUPT_WATCH

INTERRUPTED = 130
# Seconds that Python gets to raise KeyboardInterrupt, which lets the command tidy up.
_PATIENCE = 1.5


class _Forgiving:
    """A stream that drops what it cannot write, as when ``head`` has left the other end of its pipe."""

    def __init__(self, stream: Any) -> None:
        self._stream = io.StringIO() if stream is None else stream
        self.failure: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Any, *arguments: str) -> None:
        try:
            action(*arguments)
        except ValueError:
            pass  # It has been closed, or cannot encode this text.
        except OSError as error:
            self.failure = self.failure or error
            # Otherwise Python's last flush would fail too, and change the exit status.
            with suppress(OSError, ValueError):
                _silence(self._stream.fileno())


def _silence(descriptor: int) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    if nowhere == descriptor:
        os.set_inheritable(descriptor, True)
    else:
        os.dup2(nowhere, descriptor)
        os.close(nowhere)


@contextmanager
def forgiving_console() -> Iterator[None]:
    """Within the block, printing never fails. If stdout was a file on a full disk, the block's end does."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            # The next file to be opened would get this number, and with it whatever a library prints.
            _silence(descriptor)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.closed:
        # Escape what the console cannot show, as stderr does.
        with suppress(OSError):
            sys.stdout.reconfigure(errors="backslashreplace")
    out: Any = _Forgiving(sys.stdout)
    err: Any = _Forgiving(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        try:
            yield
        finally:
            out.flush()
            err.flush()
    if getattr(out.failure, "errno", None) == errno.ENOSPC:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "standard output")


def complain(line: str) -> None:
    """Print a line on stderr, if there is one."""
    # A file's name may hold bytes that are no text.
    _Forgiving(sys.stderr).write(line.encode(errors="backslashreplace").decode() + "\n")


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
