"""A network between two loopback ports, which can be cut or paused."""

import socket
import threading
from contextlib import contextmanager, suppress


class Link:
    """Passes what comes to its own `port` on to the `target` port."""

    def __init__(self, target):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port, self._target = self._listener.getsockname()[1], target
        self._connections, self._is_cut, self._flowing = set(), False, threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._drop(self._listener, *self._connections.copy())
        self._listener.close()

    @contextmanager
    def cut(self):
        """Every connection is reset, as by a firewall that rejects."""
        self._is_cut = True
        self._drop(*self._connections.copy())
        try:
            yield
        finally:
            self._is_cut = False

    @contextmanager
    def paused(self):
        """Nothing passes and nobody is told. What was sent arrives afterwards, however late."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._target)) as far:
            self._connections.add(near)
            if not self._is_cut:
                back = threading.Thread(target=self._pass_on, args=(far, near), daemon=True)
                back.start()
                self._pass_on(near, far)
                back.join()
            self._connections.discard(near)

    def _pass_on(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(2**16):
                self._flowing.wait()
                sink.sendall(data)
        self._drop(source, sink)

    @staticmethod
    def _drop(*sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
