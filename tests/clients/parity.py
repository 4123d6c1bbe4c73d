"""Runs each of Kafka's commands against two clusters, and compares what it prints."""

import base64
import json
import re
import time

from harness.broker import KAFKA

CLASSES = dict(re.findall(r"^  ([a-z-]+)\) tool \$tools(\S+)", KAFKA.read_text(), re.MULTILINE))
SETTLING_SECONDS = 10

# What cannot be the same on two clusters, and what stands for it.
PARTICULARS = [
    (r"(?m)^(\[.*\] (WARN|ERROR) .*|\s+at .*|Caused by: .*|\s+\.\.\. \d+ more)\n", ""),
    (r"(?:[\w.]+Exception: )*([\w.]+Exception): .*", r"\1"),
    (r"127\.0\.0\.1[: \t]+\d{5}", "ADDRESS"),
    (r"(?<= )[\w+/]{22}(?= +/127)", "ID"),
    (r"/\S*?/node-\d/", "HOME/"),
    (r"(?<![\w.-])(?=[\w-]*[A-Z])(?=[\w-]*[a-z])[\w-]{22}(?![\w.=(-])", "ID"),
    (r"\b[0-9a-f]{8}-[0-9a-f-]{27}\b", "ID"),
    (r"\b\d{13}\b", "TIME"),
    (r"[ \t]+", " "),
]


def lines(text):
    """In any order, since many tools print in that of a hash map."""
    return sorted(line.strip() for line in text.splitlines() if line.strip())


def shape(text):
    """For output whose numbers are each cluster's own."""
    return lines(re.sub(r"-?\d+", "N", text))


def matching(pattern):
    return lambda text: sorted(re.findall(pattern, text, re.MULTILINE))


def in_order(value):
    if isinstance(value, dict):
        return {key: in_order(item) for key, item in value.items()}
    return sorted(map(in_order, value), key=str) if isinstance(value, list) else value


def last_json(text):
    return in_order(json.loads(text.splitlines()[-1]))


class Parity:
    """In a command, `@` is the way to the cluster and `HOME` the directory of its first node."""

    def __init__(self, jvm, clusters):
        self.jvm, self.clusters = jvm, clusters

    def write(self, name, content):
        """A JSON file, at `HOME/name`."""
        for cluster in self.clusters:
            home = cluster.nodes[0].data.parent
            (home / name).write_text(json.dumps(content).replace("HOME", str(home)))

    def run(self, cluster, line):
        first = cluster.nodes[0]
        line = line.replace("@@", f"--bootstrap-controller {first.controller_address}")
        line = line.replace("@", f"--bootstrap-server {first.address}").replace(
            "HOME", str(first.data.parent)
        )
        tool, *arguments = line.split()
        print(
            "\t".join([f"org.apache.kafka.tools{CLASSES[tool]}", *arguments]), file=self.jvm.stdin, flush=True
        )
        status, _, printed = self.jvm.stdout.readline().partition(" ")
        return int(status), base64.b64decode(printed).decode()

    def outputs(self, line, view):
        for cluster in self.clusters:
            status, text = self.run(cluster, line)
            for particular, general in PARTICULARS:
                text = re.sub(particular, general, text)
            yield status, view(text), text

    def do(self, line, expected="", view=lines, status=0):
        """A command that changes something, and so runs once."""
        self._check(line, list(self.outputs(line, view)), expected, status)

    def see(self, line, expected="", view=lines, status=0):
        """One that only reads. As changes take time to spread, it is repeated until both agree."""
        deadline = time.monotonic() + SETTLING_SECONDS
        while True:
            outputs = list(self.outputs(line, view))
            try:
                return self._check(line, outputs, expected, status)
            except AssertionError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    @staticmethod
    def _check(line, outputs, expected, status):
        kafka, millrace = outputs
        said = f"{line}\n== Kafka, {kafka[0]}\n{kafka[2]}\n== Millrace, {millrace[0]}\n{millrace[2]}"
        if isinstance(kafka[1], list):
            said += f"\n== Only in one of them\n{sorted(set(kafka[1]) ^ set(millrace[1]))}"
        assert millrace[:2] == kafka[:2], said
        assert kafka[0] == status, said
        assert re.search(expected, kafka[2]), said
