"""Every properties file and environment block in deploy/ starts its nodes, on local hosts and ports."""

import json
import re
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from itertools import count
from time import monotonic, sleep
from types import SimpleNamespace

import pytest
import yaml

from clients import TIMEOUT, run
from commands import MILLRACE, as_json, command, get
from filters import allowing_only
from harness.broker import ROOT, free_ports

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "docker/Dockerfile").read_text()
IMAGE = dict(re.findall(r"^ENV (\w+)=(.*)", DOCKERFILE, re.MULTILINE))
PROFILE = [
    name
    for rule in json.loads((DEPLOY / "docker/seccomp.json").read_text())["syscalls"]
    for name in rule["names"]
]


def from_file(name, ids):
    """Each node's host and file. One that is written for the first id serves for the others too."""
    text = (DEPLOY / name).read_text()
    for node in ids:
        own = re.sub(r"(?m)^node.id=.*", f"node.id={node}", text).replace(
            f"://node-{ids[0]}:", f"://node-{node}:"
        )
        yield f"node-{node}", own, {}


def from_compose():
    services = yaml.safe_load((DEPLOY / "docker/compose.yaml").read_text())["services"]
    for host, service in services.items():
        environment = IMAGE | service["environment"]
        for published, inner in (mapping.split(":")[1:] for mapping in service["ports"]):
            environment = {
                key: value.replace(f"localhost:{published}", f"localhost:{inner}")
                for key, value in environment.items()
            }
        yield host, None, environment


def from_kubernetes():
    documents = {
        it["kind"]: it["spec"] for it in yaml.safe_load_all((DEPLOY / "kubernetes/millrace.yaml").read_text())
    }
    [container] = documents["StatefulSet"]["template"]["spec"]["containers"]
    assert [container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("liveness", "readiness")] == [
        "/livez",
        "/readyz",
    ]
    for index in range(documents["StatefulSet"]["replicas"]):
        fields = {
            "name": f"millrace-{index}",
            "namespace": "default",
            "labels['apps.kubernetes.io/pod-index']": str(index),
        }
        environment = dict(IMAGE)
        for variable in container["env"]:
            value = (
                variable.get("value")
                or fields[variable["valueFrom"]["fieldRef"]["fieldPath"].removeprefix("metadata.")]
            )
            environment[variable["name"]] = re.sub(
                r"\$\((\w+)\)", lambda it, known=environment: known[it[1]], value
            )
        yield f"millrace-{index}", None, environment


DEPLOYMENTS = {
    "server": lambda: from_file("server.properties", [1]),
    "combined": lambda: [
        *from_file("roles/combined.properties", [1, 2, 3]),
        *from_file("roles/broker.properties", [4]),
    ],
    "isolated": lambda: [
        *from_file("roles/controller.properties", [1, 2, 3]),
        *from_file("roles/broker.properties", [4, 5, 6]),
    ],
    "image": lambda: [("container", None, IMAGE)],
    "compose": from_compose,
    "kubernetes": from_kubernetes,
}


class Network:
    """Gives each host a loopback address, and each port a free one."""

    def __init__(self):
        hosts, ports = count(2), iter(free_ports(8))
        self._hosts = defaultdict(lambda: f"127.0.0.{next(hosts)}")
        self._ports = defaultdict(lambda: next(ports))

    def address(self, host, port):
        return f"{self._hosts[host.split('.')[0]]}:{self._ports[str(port)]}"

    def localise(self, text, own, home):
        def local(found):
            return self.address(own if found[1] in ("", "localhost", "127.0.0.1") else found[1], found[2])

        return re.sub(r"([a-z0-9.-]*):(\d{4,5})\b", local, text).replace("/var/lib/millrace", str(home / own))


def start(network, home, host, file, environment):
    """Under the seccomp profile, made to kill the process for any call that it does not list."""
    environment = {key: network.localise(value, host, home) for key, value in environment.items()}
    arguments = [MILLRACE, "server", "--override=millrace.cores=2", "--override=millrace.io.backend=io_uring"]
    if file:
        arguments.append(home / f"{host}.properties")
        advertised = (
            "" if "\nadvertised.listeners" in file else "advertised.listeners=PLAINTEXT://localhost:9092"
        )
        arguments[-1].write_text(network.localise(f"{file}\n{advertised}", host, home))
    with (home / f"{host}.log").open("w") as log:
        return subprocess.Popen(arguments, env=environment, stderr=log, preexec_fn=allowing_only(PROFILE))


@pytest.mark.parametrize("deployment", DEPLOYMENTS)
def test_the_nodes_get_ready_serve_a_group_and_stop(deployment, tmp_path):
    network, nodes = Network(), {}
    with ExitStack() as stack:
        for host, *settings in DEPLOYMENTS[deployment]():
            nodes[host] = stack.enter_context(start(network, tmp_path, host, *settings))
            stack.callback(nodes[host].kill)
        deadline = monotonic() + TIMEOUT
        for other, node in nodes.items():
            while get(network.address(other, 9404), "/readyz")[0] != 200:
                assert node.poll() is None, (tmp_path / f"{other}.log").read_text()
                assert monotonic() < deadline
                sleep(0.05)
            assert get(network.address(other, 9404), "/metrics")[0] == 200

        cluster, text = SimpleNamespace(address=network.address(host, 9092)), "x" * 100_000 + "\n"
        command("produce --topic t --compression-codec zstd", cluster, text=text)
        assert command("consume --topic t --group g --from-beginning -e", cluster).stdout == text
        status = as_json("cluster status --wait 60", cluster)
        assert [node["safe_to_stop"] for node in status["nodes"]] == [len(nodes) > 1] * len(nodes)
        command("topic --delete --topic t", cluster)

        [probe] = map(json.loads, re.findall(r"^HEALTHCHECK .* CMD (.*)", DOCKERFILE, re.MULTILINE))
        run(*probe[:-1], probe[-1].replace("127.0.0.1/9404", network.address(host, 9404).replace(":", "/")))
        for other, node in reversed(nodes.items()):
            node.terminate()
            assert node.wait(TIMEOUT) == 0
            assert not re.search("not a broker setting|no effect", (tmp_path / f"{other}.log").read_text())


def test_no_properties_file_is_left_out():
    files = {
        str(file.relative_to(DEPLOY))
        for file in DEPLOY.rglob("*.properties")
        if file.parent.name != "cluster"
    }
    assert files == {
        "server.properties",
        *(f"roles/{role}.properties" for role in ("combined", "controller", "broker")),
    }


def test_systemd_has_nothing_to_say_against_the_unit(tmp_path):
    unit = tmp_path / "millrace.service"
    unit.write_text(
        (DEPLOY / "systemd" / unit.name).read_text().replace("/usr/local/bin/millrace", str(MILLRACE))
    )
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, [line for line in verified.stderr.splitlines() if "millrace" in line]) == (
        0,
        [],
    )
    assert not re.search("^(PrivateTmp|DynamicUser|TemporaryFileSystem)=", unit.read_text(), re.MULTILINE)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
