"""Drives kafka-python 2.0."""

import logging
from contextlib import closing

from kafka.admin import KafkaAdminClient, NewTopic

from kafka_python import KafkaPython, config
from protocol import Json


class KafkaPython2(KafkaPython):
    def create_topic(self, request: Json) -> None:
        """This version cannot leave the replication factor to the broker."""
        with closing(KafkaAdminClient(**config(request))) as admin:
            admin.create_topics([NewTopic(request["topic"], request["partitions"], replication_factor=1)])


if __name__ == "__main__":
    logging.basicConfig()
    KafkaPython2().serve()
