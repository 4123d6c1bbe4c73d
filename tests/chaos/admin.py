"""What an operator asks of the cluster. Each call tries once, and returns what is left to wait for."""

import subprocess
from contextlib import closing
from pathlib import Path

from kafka import KafkaAdminClient, TopicPartition  # type: ignore[import-untyped]
from kafka.errors import KafkaError  # type: ignore[import-untyped]

from chaos.history import Partition


class Admin:
    def __init__(self, program: Path, bootstrap: str) -> None:
        self._program = program
        self._bootstrap = bootstrap

    def unhealthy(self) -> list[str]:
        return self._millrace("cluster", "status")

    def create(self, topic: str, partitions: int) -> list[str]:
        return self._millrace(
            "topic", "--create", "--if-not-exists", "--topic", topic, "--partitions", str(partitions)
        )

    def delete(self, topic: str) -> list[str]:
        return self._millrace("topic", "--delete", "--if-exists", "--topic", topic)

    def reassign(self, plan: dict[Partition, list[int]]) -> list[str]:
        replicas = {TopicPartition(*partition): nodes for partition, nodes in plan.items()}
        try:
            with closing(self._client()) as client:
                errors = client.alter_partition_reassignments(replicas)
        except KafkaError as error:
            return [repr(error)]
        return [f"{partition}: {error}" for partition, error in errors.items() if error]

    def moving(self) -> list[str]:
        try:
            with closing(self._client()) as client:
                return list(map(str, client.list_partition_reassignments()))
        except KafkaError as error:
            return [repr(error)]

    def _client(self) -> KafkaAdminClient:
        return KafkaAdminClient(
            bootstrap_servers=self._bootstrap, request_timeout_ms=5000, bootstrap_timeout_ms=5000
        )

    def _millrace(self, *arguments: str) -> list[str]:
        command = [str(self._program), *arguments, "--bootstrap-server", self._bootstrap]
        try:
            done = subprocess.run(command, text=True, capture_output=True, timeout=20)
        except subprocess.TimeoutExpired as error:
            return [str(error)]
        return [f"\n{done.stdout}{done.stderr}"] if done.returncode else []
