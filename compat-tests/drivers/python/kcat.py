"""Drives the kcat command, with a process for each call."""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterable
from itertools import groupby

import protocol
from confluent import config
from protocol import Json


def command(request: Json, *args: str) -> list[str]:
    settings = [f"-X{key}={value}" for key, value in config(request).items()]
    return ["kcat", *settings, *args]


def run(request: Json, *args: str, stdin: str = "") -> str:
    done = subprocess.run(
        command(request, *args), input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(done.stdout)
    return done.stdout


class Producer(protocol.Producer):
    """kcat reads lines of text, so it cannot set a timestamp, nor tell a null value from an empty one."""

    def __init__(self, request: Json) -> None:
        self._request = request

    def send(self, topic: str, records: list[Json]) -> list[int]:
        offsets: list[int] = []
        # The partition and the headers are flags, and so hold for all lines of a run.
        for (partition, headers), alike in groupby(records, lambda record: (record["partition"], record["headers"])):
            flags = [f"-H{key}" if value is None else f"-H{key}={value}" for key, value in headers]
            lines = "".join(("" if r["key"] is None else f"{r['key']}\t") + f"{r['value']}\n" for r in alike)
            log = run(self._request, "-P", "-vv", f"-t{topic}", f"-p{partition}", "-K\t", *flags, stdin=lines)
            offsets += map(int, re.findall(r"Message delivered .* \(offset (\d+)\)", log))
        return offsets

    def close(self) -> None:
        """Nothing outlives a call."""


class Consumer(protocol.Consumer):
    def consume(self) -> None:
        args = ["-Xauto.offset.reset=earliest", "-J", "-u", "-G", self.request["group"], self.request["topic"]]
        pipe = subprocess.PIPE
        with subprocess.Popen(command(self.request, *args), stdout=pipe, stderr=pipe, text=True) as kcat:
            readers = [
                threading.Thread(target=self._report_records, args=[kcat.stdout]),
                threading.Thread(target=self._report_notices, args=[kcat.stderr]),
            ]
            for reader in readers:
                reader.start()
            self.closing.wait()
            kcat.terminate()
            for reader in readers:
                reader.join()

    def _report_records(self, lines: Iterable[str]) -> None:
        for message in map(json.loads, lines):
            headers = message.get("headers", [])
            record = {
                "partition": message["partition"],
                "offset": message["offset"],
                "timestamp": message["ts"],
                "key": message["key"],
                "value": message["payload"],
                "headers": list(zip(headers[::2], headers[1::2], strict=True)),
            }
            self.report("record", record)

    def _report_notices(self, lines: Iterable[str]) -> None:
        for line in lines:
            if rebalance := re.search(r"rebalanced.*\): (assigned|revoked):(.*)", line):
                self.report(rebalance[1], [int(number) for number in re.findall(r"\[(\d+)\]", rebalance[2])])
            elif line.startswith("% ERROR"):
                self.report("error", line)
            elif not line.startswith("% Reached end"):
                sys.stderr.write(line)


class Kcat(protocol.Library):
    def create_topic(self, request: Json) -> None:
        """kcat has no admin calls. Asking for a topic has the broker create it, with its default of one partition."""
        run(request, "-L", f"-t{request['topic']}")

    def offset_for_time(self, request: Json) -> int:
        answer = run(request, "-Q", "-t{topic}:{partition}:{timestamp}".format(**request))
        return int(re.findall(r"\] offset (-?\d+)", answer)[0])

    def producer(self, request: Json) -> Producer:
        return Producer(request)

    def consumer(self, request: Json) -> Consumer:
        return Consumer(request)


if __name__ == "__main__":
    Kcat().serve()
