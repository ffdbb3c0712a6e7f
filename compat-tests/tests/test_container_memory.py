"""The memory budget follows a container's limit, in the files that each version of cgroups shows it."""

import json
import os
import subprocess

import pytest

LIMIT = 128 << 20
V1 = {"memory/memory.limit_in_bytes": LIMIT, "memory/memory.usage_in_bytes": 0, "memory/memory.stat": "total_rss 0"}
V2 = {"memory.max": LIMIT, "memory.current": 0, "memory.stat": "anon 0"}
OWN_MOUNTS = ["unshare", "--mount", "--propagation=private"]


@pytest.mark.parametrize(
    ("files", "budget"),
    [(V1, "64.0 MiB"), (V2, "64.0 MiB"), (V2 | {"memory.max": "max"}, "512.0 MiB"), ({}, "512.0 MiB")],
    ids=["v1", "v2", "no-limit", "no-cgroups"],
)
def test_the_budget_is_half_of_the_limit(pytestconfig, tmp_path, files, budget):
    if pytestconfig.option.kafka or pytestconfig.option.brokers:
        pytest.skip("needs to start Klamm itself")
    if subprocess.run([*OWN_MOUNTS, "true"], check=False).returncode:
        pytest.skip("needs root, for a mount namespace")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    # Only the broker sees these files in the place of the machine's.
    script = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'
    flags = ["--ephemeral", "--log-format=json", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
    command = [*OWN_MOUNTS, "sh", "-c", script, tmp_path, os.environ["KLAMM"], "serve", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as broker:
        try:
            assert json.loads(broker.stdout.readline())["memory"] == budget
        finally:
            broker.terminate()
