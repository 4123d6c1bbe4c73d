"""Kafka Connect carries numbers from our source connector to our sink, each exactly once."""

import json
import time
from functools import partial
from http.client import HTTPConnection

from clients import TIMEOUT
from harness.broker import HOST, free_ports
from jvms import SHORT_SESSIONS
from topics import ReplicatedTopic, Topic

SOURCE_TASKS = 2
WORKER = {
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "plugin.discovery": "service_load",
    "offset.flush.interval.ms": 500,
    "consumer.isolation.level": "read_committed",
}
DISTRIBUTED = {
    "group.id": "connect",
    "config.storage.topic": "connect-configs",
    "offset.storage.topic": "connect-offsets",
    "status.storage.topic": "connect-status",
    "offset.storage.partitions": 2,
    "status.storage.partitions": 2,
    "exactly.once.source.support": "enabled",
    "rebalance.timeout.ms": 10_000,
    "scheduled.rebalance.max.delay.ms": 0,
    **SHORT_SESSIONS,
    **{f"consumer.{key}": value for key, value in SHORT_SESSIONS.items()},
}


class Pipeline:
    """The two connectors, and the file that the numbers end up in."""

    def __init__(self, broker, jvms, topic, file):
        self.broker, self.jvms, self.file = broker, jvms, file
        file.touch()
        self.connectors = {
            "source": {"connector.class": "NumberSource", "topic": topic, "tasks.max": SOURCE_TASKS},
            "sink": {"connector.class": "FileSink", "topics": topic, "file": str(file)},
        }

    def totals(self):
        """How far each source task has counted. Fails on a number that is missing or repeated."""
        totals = [0] * SOURCE_TASKS
        for line in self.file.read_text().split("\n")[:-1]:
            _, task, number = map(int, line.split())
            assert number == totals[task], f"task {task} should be at {totals[task]}: {line}"
            totals[task] += 1
        return totals

    def wait_until(self, condition, what):
        self.broker.wait_until(lambda: self.jvms.check_alive() or condition(), what, TIMEOUT)

    def await_progress(self, what):
        """Until the sink has more from each task than can have been on its way."""
        goals = [total + 15 for total in self.totals()]
        self.wait_until(lambda: all(map(int.__ge__, self.totals(), goals)), f"numbers {what}")


class Workers:
    """Distributed workers, each named by its address as in Connect's own reports."""

    def __init__(self, cluster, jvms):
        self.cluster, self.jvms, self.alive = cluster, jvms, []

    def add(self):
        name = f"{HOST}:{free_ports(1)[0]}"
        own = {"bootstrap.servers": self.cluster.address, "listeners": f"http://{name}"}
        self.jvms.start(name, "connect-distributed", self.jvms.properties(name, WORKER | DISTRIBUTED | own))
        self.alive.append(name)

    def kill_holder_of(self, task):
        """False while the task is between workers."""
        if name := self.holders().get(task):
            self.jvms.kill(name)
            self.alive.remove(name)
        return name is not None

    def holders(self):
        """The worker of each task that is running."""
        holders = {}
        for connector, report in (self.ask("GET", "/connectors?expand=status") or {}).items():
            for task in report["status"]["tasks"]:
                assert task["state"] != "FAILED", task["trace"]
                if task["state"] == "RUNNING":
                    holders[connector, task["id"]] = task["worker_id"]
        return holders

    def share_the_tasks(self):
        holders = self.holders()
        return len(holders) == SOURCE_TASKS + 1 and set(holders.values()) == set(self.alive)

    def ask(self, method, path, body=None):
        """None if the worker is starting or rebalancing."""
        time.sleep(0.2)  # Each request takes CPU from the worker.
        connection = HTTPConnection(self.alive[0], timeout=TIMEOUT)
        try:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            return json.load(response) if response.status < 300 else None
        except ConnectionError:
            return None
        finally:
            connection.close()


def test_standalone_resumes_after_a_restart(broker, name, jvms, tmp_path):
    pipeline = Pipeline(broker, jvms, Topic(broker, name, partitions=1).name, tmp_path / "numbers")
    own = {
        "bootstrap.servers": broker.address,
        "listeners": f"http://{HOST}:{free_ports(1)[0]}",
        "offset.storage.file.filename": tmp_path / "offsets",
    }
    files = [jvms.properties("worker", WORKER | own)]
    files += [jvms.properties(name, {"name": name, **each}) for name, each in pipeline.connectors.items()]
    jvms.start("worker", "connect-standalone", *files)
    pipeline.await_progress("from a new worker")
    jvms.stop("worker")
    jvms.start("worker", "connect-standalone", *files)
    pipeline.await_progress("after a restart")


def test_distributed_tasks_move_between_workers(start_cluster, jvms, tmp_path):
    cluster = start_cluster({"min.insync.replicas": 2, "group.min.session.timeout.ms": 1000})
    topic = ReplicatedTopic(cluster, "numbers", [[1, 2, 3]])
    pipeline, workers = (Pipeline(cluster, jvms, topic.name, tmp_path / "numbers"), Workers(cluster, jvms))
    pipeline.connectors["source"] |= {"exactly.once.support": "required", "transaction.boundary": "interval"}

    def await_work():
        pipeline.wait_until(workers.share_the_tasks, f"{workers.alive} to share the tasks")
        pipeline.await_progress(f"from {workers.alive}")

    workers.add()
    for name, settings in pipeline.connectors.items():
        put = partial(workers.ask, "PUT", f"/connectors/{name}/config", settings)
        pipeline.wait_until(put, f"the {name} to be accepted")
    await_work()
    workers.add()
    workers.add()
    await_work()
    for task in (("source", 0), ("sink", 0)):
        pipeline.wait_until(partial(workers.kill_holder_of, task), f"a worker to hold {task}")
        await_work()
