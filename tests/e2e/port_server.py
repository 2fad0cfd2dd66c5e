"""Runs in a guest: an HTTP server on loopback alone, whose paths behave well and badly.

Port 8000 is IPv4, 8001 IPv6, and 8443 TLS with /tmp/server.pem. It returns once they listen.
"""
import os
import socket
import ssl
import threading

CANNED = {
    "/grabby": b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nSet-Cookie: own=1\r\n"
               b"Set-Cookie: wide=1; domain=localhost\r\nAlt-Svc: h2=\":1\"\r\n"
               b"Content-Security-Policy: default-src *\r\n\r\n<script>",
    "/two": b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\none"
            b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged",
    "/short": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
    "/junk": b"not HTTP\r\n\r\n",
    "/early": b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n",
    "/unasked": b"HTTP/1.1 101 Yes\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
}


def answer(connection):
    with connection, connection.makefile("rb") as stream:
        head = b"".join(iter(stream.readline, b"\r\n"))
        path = head.split()[1].decode()
        if path in CANNED:
            connection.sendall(CANNED[path])
        elif path == "/endless":
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                connection.sendall(bytes(65536))
        elif path in ("/echo", "/socket"):
            connection.sendall(CANNED["/unasked"] if path == "/socket" else
                               b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            while data := stream.read1(65536):
                connection.sendall(data)
        else:
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + head)


def serve(listener):
    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]]).start()


def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/tmp/server.pem")
    listeners = [socket.create_server(("127.0.0.1", 8000), backlog=512),
                 socket.create_server(("::1", 8001), family=socket.AF_INET6),
                 context.wrap_socket(socket.create_server(("127.0.0.1", 8443)), server_side=True)]
    if os.fork() == 0:
        for descriptor in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        threads = [threading.Thread(target=serve, args=[listener]) for listener in listeners]
        for thread in threads:
            thread.start()
        threads[0].join()


if __name__ == "__main__":
    main()
