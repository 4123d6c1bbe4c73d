"""Java and librdkafka consumers on both group protocols. No partition may ever have two owners."""

import queue
import re
import sys
import threading
from pathlib import Path

import pytest

from clients import TIMEOUT, run, running
from harness.broker import KAFKA
from topics import Topic

PARTITIONS = 6
HERE = Path(__file__).parent
PROGRAMS = {
    "java": [KAFKA, "java", HERE / "Members.java"],
    "librdkafka": [sys.executable, HERE / "members.py"],
}
JAVA = "org.apache.kafka.clients.consumer."
STRATEGIES = {
    "eager": {"java": JAVA + "RangeAssignor", "librdkafka": "range"},
    "cooperative": {"java": JAVA + "CooperativeStickyAssignor", "librdkafka": "cooperative-sticky"},
}


class Library:
    """One process of consumers, and what they report, in the order that it happened."""

    def __init__(self, name, process):
        self.name = name
        self.events = queue.Queue()
        self._process = process
        threading.Thread(
            target=lambda: [self.events.put(line) for line in process.stdout], daemon=True
        ).start()

    def tell(self, *words):
        print(*words, file=self._process.stdin, flush=True)


class Group:
    """Each change returns once the members share the topic evenly."""

    def __init__(self, library, broker, name):
        self.library = library
        self.name = Topic(broker, name, PARTITIONS).name
        self.common = [
            f"bootstrap.servers={broker.address}",
            f"group.id={name}",
            "auto.offset.reset=earliest",
        ]
        self.members = set()
        self.owners = {}

    def start(self, member, *settings, topic=None):
        self.members.add(member)
        self.library.tell("start", f"{self.name}/{member}", topic or self.name, *self.common, *settings)
        self._settle()

    def start_classic(self, member, strategy):
        assignor = f"partition.assignment.strategy={STRATEGIES[strategy][self.library.name]}"
        self.start(member, "group.protocol=classic", "heartbeat.interval.ms=100", assignor)

    def stop(self, member):
        self.members.remove(member)
        self.library.tell("stop", f"{self.name}/{member}")
        self._settle()

    def share(self, member):
        return sorted(partition for partition, owner in self.owners.items() if owner == member)

    def _settle(self):
        def is_even():
            return set(self.owners.values()) <= self.members and all(
                len(self.share(member)) == PARTITIONS // len(self.members) for member in self.members
            )

        while not is_even():
            who, event, *partitions = self.library.events.get(timeout=TIMEOUT).split()
            print(who, event, *partitions)
            group, member = who.split("/")
            for partition in partitions if group == self.name else []:
                if event == "took":
                    assert self.owners.setdefault(partition, member) == member
                else:
                    self.owners.pop(partition, None)


@pytest.fixture(scope="module", params=PROGRAMS)
def library(request):
    with running(*PROGRAMS[request.param]) as process:
        yield Library(request.param, process)


@pytest.fixture
def group(library, broker, name):
    group = Group(library, broker, name)
    yield group
    for member in group.members:
        library.tell("stop", f"{name}/{member}")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_live_group_moves_to_the_consumer_protocol_and_back(group, strategy, millrace):
    if not millrace and (group.library.name, strategy) == ("librdkafka", "cooperative"):
        pytest.skip("Kafka converts no group whose assignments carry user data")
    group.start_classic("x", strategy)
    group.start_classic("y", strategy)
    group.start("a", "group.protocol=consumer")
    group.stop("x")
    group.stop("y")
    group.start_classic("z", strategy)
    group.stop("a")
    group.start_classic("w", strategy)


def test_members_by_name_and_by_pattern_keep_what_they_can(group):
    group.start("a", "group.protocol=consumer")
    group.start("b", "group.protocol=consumer", topic=f"^{group.name[:-1]}[a-z]")
    before = {member: set(group.share(member)) for member in "ab"}
    group.start("c", "group.protocol=consumer")
    assert all(set(group.share(member)) < before[member] for member in "ab")
    group.stop("a")


@pytest.mark.parametrize("library", ["librdkafka"], indirect=True)
def test_kafkas_tools_on_a_consumer_group(broker, group):
    def tool(command_line):
        name, *arguments = command_line.split()
        return "\n".join(run(KAFKA, name, "--bootstrap-server", broker.address, *arguments))

    tool(f"configs --group {group.name} --alter --add-config consumer.session.timeout.ms=50000")
    assert re.search(
        rf"{group.name} are:\s+consumer.session.timeout.ms=50000",
        tool("configs --entity-type groups --describe"),
    )

    group.start("a", "group.protocol=consumer", "group.remote.assignor=range", "client.id=ay")
    members = tool(f"consumer-groups --group {group.name} --describe --members --verbose")
    assert re.search(rf"ay\s+6\s+2\s+{group.name}:0,1,2,3,4,5\s+2\s+{group.name}:0,1,2,3,4,5", members), (
        members
    )
    assert re.search(
        rf"{group.name}\s+Consumer\s+Stable", tool("consumer-groups --list --type consumer --state")
    )
