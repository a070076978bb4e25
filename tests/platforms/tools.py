"""Servers on loopback, and Python environments of their own."""

import contextlib
import socket
import sys
import time

from tests.support import ROOT, run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(port):
    for _ in range(900):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise TimeoutError(f"nothing listens on port {port}")


def environment(name, *requirements, python=sys.executable):
    """Its bin folder. It lies under build/, so that later runs install nothing."""
    folder = ROOT / "build" / name
    run(python, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "uv", "pip", "install", "--python", folder, *requirements)
    return folder / "bin"
