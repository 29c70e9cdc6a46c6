"""Ctrl-C ends the command promptly, even inside a library that does not look for it."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = "interrupted; the same command resumes"
GRACE_SECONDS = 1.2


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """Files appear whole or not at all, so ending the process on the spot loses nothing that is finished."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    (heard, told), ended = socket.socketpair(), threading.Event()

    def watch() -> None:
        while numbers := heard.recv(16):
            if signal.SIGINT in numbers and not ended.wait(GRACE_SECONDS):
                os.write(2, f"\n{INTERRUPTED}\n".encode())
                os._exit(130)

    told.setblocking(False)
    before, watcher = signal.set_wakeup_fd(told.fileno()), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        signal.set_wakeup_fd(before)
        told.close()
        watcher.join()
        heard.close()
