"""Relays between a cluster's nodes. Like a network that is cut, they can hold traffic without closing anything."""

import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from harness.brokers import HOST, Broker


class Wires:
    def __init__(self) -> None:
        self._ports: dict[Broker, socket.socket] = {}
        self._cut_off: Broker | None = None
        self._mended = threading.Event()

    def relay(self, node: Broker, port: int) -> str:
        """Returns an address that leads to the node's `port`."""
        self._ports[node] = socket.create_server((HOST, 0))
        threading.Thread(target=self._accept, args=(node, port), daemon=True).start()
        return f"{HOST}:{self._ports[node].getsockname()[1]}"

    @contextmanager
    def isolating(self, node: Broker) -> Iterator[None]:
        """Nothing passes between it and the other nodes. Clients still reach it."""
        self._mended.clear()
        self._cut_off = node
        try:
            yield
        finally:
            self._cut_off = None
            self._mended.set()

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
            ports = inbound.getpeername()[1], inbound.getsockname()[1]
            # Finding out is slow on a busy machine, so it waits until a node is cut off.
            is_end = cache(lambda node: node is callee or _has_dialled(node, *ports))
            threading.Thread(target=self._pass_on, args=(outbound, inbound, is_end), daemon=True).start()
            self._pass_on(inbound, outbound, is_end)

    def _pass_on(self, source: socket.socket, sink: socket.socket, is_end: Callable[[Broker], bool]) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if (node := self._cut_off) and is_end(node):
                    self._mended.wait()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _has_dialled(node: Broker, from_port: int, to_port: int) -> bool:
    """The traffic is encrypted, so only the kernel can say whose a connection is."""
    row = re.search(rf":{from_port:04X} \w+:{to_port:04X} (?:\S+ +){{6}}(\d+)", Path("/proc/net/tcp").read_text())
    for descriptor in Path(f"/proc/{node.pid}/fd").iterdir():
        with suppress(OSError):
            if row and descriptor.readlink().name == f"socket:[{row[1]}]":
                return True
    return False
