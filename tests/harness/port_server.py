"""port_server.py KIND [HOST]: a server for the tests of ports/, which prints its port."""

import asyncio
import hashlib
import http.server
import os
import socket
import socketserver
import struct
import sys
import time


def echo(peer):
    while data := peer.recv(1 << 18):
        peer.sendall(data)


def digest(peer):
    """Answers only once the other side has ended."""
    peer.sendall(hashlib.file_digest(peer.makefile("rb"), "sha256").hexdigest().encode())


def greet(peer):
    """Ends its own side first, and then stores what comes."""
    peer.sendall(b"hello")
    peer.shutdown(socket.SHUT_WR)
    with open("partial", "wb") as file:
        file.write(peer.makefile("rb").read())
    os.rename("partial", "received")


def flood(peer):
    while True:
        peer.sendall(bytes(1 << 18))


def await_go(peer):
    while not os.path.exists("go"):
        time.sleep(0.05)
    digest(peer)


def reset(peer):
    peer.recv(1)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


class Chooser(socketserver.BaseRequestHandler):
    """The first byte of a connection says what to do with it."""

    def handle(self):
        manners = {b"e": echo, b"d": digest, b"g": greet, b"f": flood, b"w": await_go, b"r": reset}
        try:
            manners[self.request.recv(1)](self.request)
        except ConnectionError:
            open("broken", "w").close()


async def serve_websockets(host):
    import websockets

    async def reverse(peer):
        async for message in peer:
            await peer.send(message[::-1])

    async with websockets.serve(reverse, host, 0, ping_interval=None) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await asyncio.Future()


def main(kind, host="127.0.0.1"):
    if kind == "websocket":
        asyncio.run(serve_websockets(host))

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        request_queue_size = 512

    server = Server((host, 0), {"http": http.server.SimpleHTTPRequestHandler, "tcp": Chooser}[kind])
    print(server.server_address[1], flush=True)
    server.serve_forever()


main(*sys.argv[1:])
