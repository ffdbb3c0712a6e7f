"""Fixtures over the private Podman store that `compat-tests/image` sets up."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from containers.podman import attempt, podman
from harness import ROOT
from harness.waiting import wait_until


@pytest.fixture(autouse=True)
def empty_store() -> Iterator[None]:
    """Shows the logs of a test's containers, and removes all that it made."""
    if os.environ.get("CONTAINERS_STORAGE_CONF") != str(ROOT / ".cache/image/storage.conf"):
        pytest.exit("these tests remove every container in their store: run them with compat-tests/image")
    yield
    for name in podman("ps", "--all", "--format", "{{.Names}}").split():
        logs = attempt("podman", "logs", name)
        print(f"{name}:\n{logs.stdout}{logs.stderr}")
    podman("rm", "--all", "--force", "--time", 0)
    podman("volume", "prune", "--force")
    podman("network", "prune", "--force")


@pytest.fixture
def docker_api(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Serves Docker's API for the store, and points Compose and Testcontainers at it."""
    with TemporaryDirectory() as directory:
        socket = Path(directory, "podman.sock")
        with subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{socket}"]) as service:
            try:
                wait_until(socket.exists)
                monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
                # Testcontainers looks for another host if it takes this machine for a container.
                monkeypatch.setenv("TESTCONTAINERS_HOST_OVERRIDE", "127.0.0.1")
                monkeypatch.setenv("TESTCONTAINERS_CONNECTION_MODE", "docker_host")
                # Both would pull an image.
                monkeypatch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
                monkeypatch.setenv("TESTCONTAINERS_CHECKS_DISABLE", "true")
                yield
            finally:
                service.terminate()
