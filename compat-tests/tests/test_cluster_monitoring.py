"""The replication dashboard and alerts, while three nodes fail one by one."""

from harness import dashboards
from harness.prometheus import CLUSTER_ALERTS, watching
from harness.waiting import wait_for


def test_panels_and_alerts_follow_the_failures(three, tmp_path_factory):
    watched, first, second = three.all
    three.command("topic", "create", "single", "--partitions", 3, "--replicas", 1)
    three.command("topic", "create", "strict", "--partitions", 3, "--set", "min.insync.replicas=3")

    with watching(watched, tmp_path_factory.mktemp("prometheus")) as prometheus:

        def firing():
            return prometheus.firing().keys() & CLUSTER_ALERTS

        def shown():
            return dashboards.panels(prometheus, 0, prometheus.next_scrape(), ["replication"])

        first.stop()
        wait_for(firing, CLUSTER_ALERTS - {"KlammNoController"})
        led = next(node["leads"] for node in three.status()["nodes"] if node["id"] == watched.id)
        stats = {
            "Nodes down": 1,
            "Voters to spare": 0,
            "Nodes without a controller": 0,
            "Partitions without a leader": 1,
            "Partitions refusing records": 3,
            "Partitions moving": 0,
        }
        panels = shown()
        assert sum(panels.pop("Replicas out of sync").values()) == led - 1
        assert panels.pop("Leaders that are not preferred")[prometheus.target] == led - 2
        assert panels == {title: {title: value} for title, value in stats.items()} | {
            "Nodes": {"voter up": 2, "voter down": 1, "learner up": 0, "learner down": 0},
            "Partitions in trouble": {"leaderless": 1, "below_min_isr": 3, "under_replicated": 4},
            "Leaders": {prometheus.target: led},
        }

        second.kill()
        wait_for(firing, CLUSTER_ALERTS)
        for node in (first, second):
            node.launch()
        wait_for(firing, set())
