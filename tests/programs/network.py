"""Holds a new network namespace open until its input ends. `Sandbox` starts it under `unshare`.

It hands a listening socket to the test, so that the scripted model runs in the test's process
and still answers on the namespace's loopback.
"""

import fcntl
import socket
import struct
import sys

SET_INTERFACE_FLAGS, UP = 0x8914, 1

with socket.socket() as control:
    fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
with socket.socket(fileno=sys.stdin.fileno()) as test:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.send_fds(test, [b"ready"], [listener.fileno()])
    test.recv(1)
