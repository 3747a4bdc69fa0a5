"""The process that `Hashers` starts. It loads nothing but `cryptography`, to start quickly and stay small."""

import sys
from io import BytesIO
from multiprocessing.connection import Connection

from maskgate.crypto import PIECE, hex_hmacs


def serve(connection: Connection) -> None:
    """Until the other end closes, which it also does by dying."""
    while True:
        key, lengths, data = (connection.recv_bytes() for _ in range(3))
        read, sizes = BytesIO(data).read, memoryview(lengths).cast("i")
        pieces = (map(read, sizes[at : at + PIECE]) for at in range(0, len(sizes), PIECE))
        connection.send_bytes(b"".join([hex_hmacs(key, piece) for piece in pieces]))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
