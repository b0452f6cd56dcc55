"""Carries JSON objects over a socket, each after its size, as tool/launch/local/ does."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any

Message = dict[str, Any]

SIZE = struct.Struct("N")


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection

    def send(self, message: Message) -> None:
        body = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        self.connection.sendall(SIZE.pack(len(body)) + body)

    def receive(self) -> Message:
        """Raises EOFError or ConnectionError if the other end has gone."""
        (size,) = SIZE.unpack(self._read(SIZE.size))
        message: Message = json.loads(self._read(size))
        return message

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            part = self.connection.recv(size - len(data))
            if not part:
                raise EOFError
            data += part
        return bytes(data)
