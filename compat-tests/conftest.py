"""Options and fixtures: which broker the tests meet."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from harness.brokers import Broker, Kafka, Klamm, Settings
from harness.cluster import DEFAULTS, Cluster, OwnCluster
from harness.drivers import Client, Drivers
from harness.nodes import Nodes
from harness.volume import Volume, can_mount


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("broker")
    group.addoption("--kafka", action="store_true", help="test Apache Kafka instead of Klamm")
    group.addoption("--brokers", metavar="ADDRESS", help="test the broker that already runs at HOST:PORT")
    group.addoption("--kills", type=int, default=20, metavar="N", help="rounds of kill -9 (default: 20)")
    group.addoption(
        "--seeds", type=int, nargs=2, default=[1, 2], metavar="N", help="the differential test's first and last seed"
    )
    group.addoption(
        "--unmatched-mb", type=int, default=64, metavar="N", help="what a view passes without a match (default: 64)"
    )
    group.addoption("--cuts", type=int, metavar="N", help="power cuts (default: 3, and none of Kafka)")


def pytest_make_parametrize_id(val: object) -> str | None:
    return val.name if isinstance(val, Client) else None


@contextmanager
def _running(config: pytest.Config, directory: Path, settings: Settings) -> Iterator[Broker]:
    with closing((Kafka if config.option.kafka else Klamm)(directory, settings)) as broker:
        broker.start()
        yield broker


@pytest.fixture(scope="session")
def drivers() -> Iterator[Drivers]:
    with closing(Drivers()) as drivers:
        yield drivers


@pytest.fixture(scope="session")
def shared_address(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    if pytestconfig.option.brokers:
        yield pytestconfig.option.brokers
    else:
        with _running(pytestconfig, tmp_path_factory.mktemp("broker"), DEFAULTS) as broker:
            yield broker.address


@pytest.fixture
def cluster(shared_address: str, drivers: Drivers) -> Iterator[Cluster]:
    """The broker that tests share, with default settings."""
    with closing(Cluster(shared_address, drivers)) as cluster:
        yield cluster


@pytest.fixture
def broker_settings() -> Settings:
    """For `own_cluster`. A test module overrides this fixture to change them."""
    return DEFAULTS


@pytest.fixture
def own_cluster(
    pytestconfig: pytest.Config, tmp_path: Path, drivers: Drivers, broker_settings: Settings
) -> Iterator[OwnCluster]:
    """A broker for one test to restart or kill."""
    if pytestconfig.option.brokers:
        pytest.skip("needs to start the broker itself")
    with _running(pytestconfig, tmp_path, broker_settings) as broker, closing(OwnCluster(broker, drivers)) as cluster:
        yield cluster


@pytest.fixture
def nodes(pytestconfig: pytest.Config, tmp_path: Path, drivers: Drivers) -> Iterator[Nodes]:
    """For a test that makes a cluster of its own."""
    if pytestconfig.option.brokers or pytestconfig.option.kafka:
        pytest.skip("needs to start several nodes of Klamm")
    with closing(Nodes(tmp_path, drivers)) as nodes:
        yield nodes


@pytest.fixture
def three(nodes: Nodes) -> Nodes:
    """A new cluster of three nodes."""
    for node_id in (1, 2, 3):
        nodes.new(node_id)
    nodes.found()
    return nodes


@pytest.fixture
def volume(pytestconfig: pytest.Config, tmp_path: Path, volume_bytes: int) -> Iterator[Volume]:
    """A file system for one test. The test's module gives its size in a fixture, `volume_bytes`."""
    if pytestconfig.option.brokers or not can_mount():
        pytest.skip("needs root and a loop device, and to start the broker itself")
    with closing(Volume(tmp_path, volume_bytes)) as volume:
        yield volume


@pytest.fixture
def volume_cluster(
    pytestconfig: pytest.Config, volume: Volume, drivers: Drivers, broker_settings: Settings
) -> Iterator[OwnCluster]:
    """As `own_cluster`, with its data on `volume`."""
    with _running(pytestconfig, volume.path, broker_settings) as broker, closing(OwnCluster(broker, drivers)) as own:
        yield own
