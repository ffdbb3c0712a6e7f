"""Record batches, to send and as fetched."""

from dataclasses import dataclass

from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

from differential.schema import Message

ATTRIBUTES_AT = 21


@dataclass(frozen=True)
class Batch:
    records: tuple[tuple[int, bytes | None, bytes | None], ...]
    """The timestamp, key and value of each."""
    codec: int = 0
    producer_id: int = -1
    epoch: int = -1
    sequence: int = -1
    transactional: bool = False
    patch: tuple[int, bytes] = (0, b"")
    """Bytes to overwrite at a position. The checksum covers them, unless they lie before its end."""

    def encode(self) -> bytes:
        builder = DefaultRecordBatchBuilder(
            2, self.codec, self.transactional, self.producer_id, self.epoch, self.sequence, batch_size=1 << 20
        )
        for offset, (timestamp, key, value) in enumerate(self.records):
            builder.append(offset, timestamp, key, value, [("header", key)] * (offset % 2))
        data = bytearray(builder.build())
        at, patch = self.patch
        data[at : at + len(patch)] = patch
        if at >= ATTRIBUTES_AT:
            data[ATTRIBUTES_AT - 4 : ATTRIBUTES_AT] = calc_crc32c(data[ATTRIBUTES_AT:]).to_bytes(4)
        return bytes(data)


def decode(data: bytes) -> list[Message]:
    """The whole batches in `data`, as a consumer sees them."""
    return [
        {
            "BaseOffset": batch.base_offset,
            "LastOffset": batch.last_offset,
            "IsValid": batch.validate_crc(),
            "LeaderEpoch": batch.leader_epoch,
            "Attributes": batch.attributes,
            "ProducerId": batch.producer_id,
            "ProducerEpoch": batch.producer_epoch,
            "BaseSequence": batch.base_sequence,
            "MaxTimestamp": batch.max_timestamp,
            "Contents": [
                {"Offset": each.offset, "Timestamp": each.timestamp, "Data": (each.key, each.value, each.headers)}
                for each in batch
            ],
        }
        for batch in MemoryRecords(data)
    ]
