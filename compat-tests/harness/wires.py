"""Relays between a cluster's nodes. Like a network that is cut, they can hold traffic without closing anything."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.brokers import HOST, Broker


class Wires:
    def __init__(self) -> None:
        self._ports: dict[Broker, socket.socket] = {}
        self._cut_off: Broker | None = None
        self._changed = threading.Condition()

    def relay(self, node: Broker, port: int) -> str:
        """Returns an address that leads to the node's `port`."""
        self._ports[node] = socket.create_server((HOST, 0))
        threading.Thread(target=self._accept, args=(node, port), daemon=True).start()
        return f"{HOST}:{self._ports[node].getsockname()[1]}"

    @contextmanager
    def isolating(self, node: Broker) -> Iterator[None]:
        """Nothing passes between it and the other nodes. Clients still reach it."""
        self._cut_off = node
        try:
            yield
        finally:
            with self._changed:
                self._cut_off = None
                self._changed.notify_all()

    def close(self) -> None:
        for port in self._ports.values():
            port.shutdown(socket.SHUT_RDWR)
            port.close()

    def _accept(self, callee: Broker, port: int) -> None:
        with suppress(OSError):
            while True:
                inbound, _ = self._ports[callee].accept()
                threading.Thread(target=self._connect, args=(inbound, callee, port), daemon=True).start()

    def _connect(self, inbound: socket.socket, callee: Broker, port: int) -> None:
        with suppress(OSError), inbound, socket.create_connection((HOST, port)) as outbound:
            for end in (inbound, outbound):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            ends = {callee, *self._owners(inbound.getpeername()[1])}
            threading.Thread(target=self._pass_on, args=(outbound, inbound, ends), daemon=True).start()
            self._pass_on(inbound, outbound, ends)

    def _pass_on(self, source: socket.socket, sink: socket.socket, ends: set[Broker]) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                with self._changed:
                    self._changed.wait_for(lambda: self._cut_off not in ends)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _owners(self, local_port: int) -> Iterator[Broker]:
        """The traffic is encrypted, so only the kernel can say which node has dialled."""
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        sockets = {Path(f"socket:[{row[9]}]") for row in rows if row[1].endswith(f":{local_port:04X}")}
        for node in (node for node in self._ports if node.is_running):
            for descriptor in Path(f"/proc/{node.pid}/fd").iterdir():
                with suppress(OSError):
                    if descriptor.readlink() in sockets:
                        yield node
