# SPDX-License-Identifier: BSD-3-Clause
"""edges.py FROM TO HEX...: sends frames on one interface, and prints what comes in at another.

It ends when the last one has come.
"""

import socket
import sys

ETH_P_ALL = 3


def packet_socket(interface: str) -> socket.socket:
    opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    opened.bind((interface, ETH_P_ALL))
    return opened


def main(source: str, destination: str, *frames: str) -> None:
    with packet_socket(source) as sender, packet_socket(destination) as receiver:
        for frame in frames:
            sender.send(bytes.fromhex(frame))
        arrived = ""
        while arrived != frames[-1]:
            arrived = receiver.recv(2048).hex()
            print(arrived)


if __name__ == "__main__":
    main(*sys.argv[1:])
