"""Long-lived programs that a test starts and kills, such as a Connect worker. Their logs go to pytest's capture."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness import ROOT
from harness.brokers import JVM_ENVIRONMENT, Settings

# The default collector's threads only cost time in a small heap.
ENVIRONMENT = JVM_ENVIRONMENT | {"JAVA_TOOL_OPTIONS": JVM_ENVIRONMENT["JAVA_TOOL_OPTIONS"] + " -XX:+UseSerialGC"}


def write_properties(path: Path, settings: Settings) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path


class Application:
    """Starts at once."""

    def __init__(self, *command: object, cwd: Path = ROOT, env: Mapping[str, str] = ENVIRONMENT) -> None:
        self._command = [str(word) for word in command]
        self._cwd, self._env = cwd, env
        self.start()

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, cwd=self._cwd, env=self._env)

    def assert_running(self) -> None:
        assert self._process.poll() is None, f"{self._command} exited with status {self._process.returncode}"

    def kill(self) -> None:
        self.assert_running()
        self.close()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
