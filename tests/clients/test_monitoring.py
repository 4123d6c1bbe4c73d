"""A real Prometheus and a real Burrow, watching three nodes."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
import yaml
from confluent_kafka import Producer

from clients import TIMEOUT, run
from commands import MILLRACE, command, get
from conftest import SETTINGS
from harness.broker import HOST, ROOT, free_ports
from harness.cluster import Cluster

MONITORING = ROOT / "deploy/monitoring"
AGE = 3600

# What Strimzi's dashboards and alerts query, with the labels that they select by.
STRIMZI = {
    "kafka_server_kafkarequesthandlerpool_": ("requesthandleravgidle_percent", ""),
    "kafka_network_socketserver_": ("networkprocessoravgidle_percent", ""),
    "kafka_server_replicamanager_": (
        "leadercount partitioncount underreplicatedpartitions underminisrpartitioncount",
        "",
    ),
    "kafka_controller_": (
        "kafkacontroller_activecontrollercount kafkacontroller_offlinepartitionscount "
        "controllerstats_uncleanleaderelections_total",
        "",
    ),
    "kafka_server_brokertopicmetrics_": (
        "bytesin_total bytesout_total messagesin_total totalproducerequests_total "
        "failedproducerequests_total "
        "totalfetchrequests_total failedfetchrequests_total",
        "topic",
    ),
    "kafka_cluster_partition_": ("atminisr underminisr replicascount", "topic partition"),
    "kafka_log_log_": ("size", "topic partition"),
    "kafka_log_logmanager_": ("offlinelogdirectorycount", ""),
    "kafka_server_socket_server_metrics_": ("connection_count", "listener networkProcessor"),
    "kafka_server_kafkaserver_linux_disk_": ("read_bytes write_bytes", ""),
    "kafka_consumergroup_": ("lag", "consumergroup topic partition"),
    "kafka_topic_partition_": ("under_replicated_partition current_offset", "topic partition"),
    "kafka_server_raftmetrics_": (
        "current_state current_leader current_vote current_epoch high_watermark log_end_offset "
        "commit_latency_avg append_records_rate fetch_records_rate",
        "",
    ),
    "kafka_server_raftchannelmetrics_": (
        "incoming_byte_total outgoing_byte_total request_total response_total",
        "",
    ),
    "process_": ("open_fds", ""),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A group that has read 3, 4 and 5 of ten records in three partitions. The rest are an hour old."""
    with Cluster(tmp_path_factory.mktemp("cluster"), MILLRACE, SETTINGS) as cluster:
        cluster.start()
        command("topic --create --topic orders --partitions 3 --replication-factor 3", cluster)
        producer, now = Producer({"bootstrap.servers": cluster.address}), time.time()
        for partition in range(3):
            for age, count in (2 * AGE, 3 + partition), (AGE, 7 - partition):
                for _ in range(count):
                    producer.produce("orders", "x", partition=partition, timestamp=int(now - age) * 1000)
                assert producer.flush(TIMEOUT) == 0
            read = f"--partition {partition} --max-messages {3 + partition}"
            command(f"consume --topic orders --group shop --from-beginning {read}", cluster)
        yield cluster


@contextmanager
def serving(*arguments, cwd):
    with subprocess.Popen(arguments, cwd=cwd) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def query(cluster, tmp_path_factory):
    home, address = tmp_path_factory.mktemp("prometheus"), f"{HOST}:{free_ports(1)[0]}"
    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(MONITORING / file) for file in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [
        {"targets": [node.http_address for node in cluster.nodes]}
    ]
    (home / "prometheus.yml").write_text(yaml.dump(config))

    def query(expression):
        status, body = get(address, "/api/v1/query?" + urlencode({"query": expression}))
        assert status in (None, 200, 503), body
        return json.loads(body)["data"]["result"] if status == 200 else []

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with serving("prometheus", *options, cwd=home):
        scraped = "sum_over_time(up[1m]) >= 3 and on () count(kafka_consumergroup_lag) == 3"
        cluster.wait_until(lambda: len(query(scraped)) == 3, "three scrapes of each node", TIMEOUT)
        yield query


def values(series):
    return [float(each["value"][1]) for each in series]


def test_promtool_takes_the_page_and_the_rules(cluster):
    page = get(cluster.nodes[0].http_address, "/metrics")[1]
    checked = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True, text=True)
    # It objects to the style of some of Kafka's names, and exits with 3 for that.
    assert checked.returncode in (0, 3), checked.stderr
    assert [line for line in checked.stderr.splitlines() if not line.startswith("kafka_")] == []
    run("promtool", "check", "config", MONITORING / "prometheus.yml")


def test_every_name_that_strimzi_queries_is_there(query):
    for prefix, (names, labels) in STRIMZI.items():
        for name in names.split():
            series = query(prefix + name)
            assert series, prefix + name
            assert set(labels.split()) <= set(series[0]["metric"]), series[0]
    assert values(query("count(kafka_server_replicamanager_leadercount)")) == [3]
    assert values(query('sum(kafka_server_raftmetrics_current_state{current_state="leader"})')) == [1]
    assert values(query('sum(kafka_server_brokertopicmetrics_messagesin_total{topic="orders"})')) == [30]


def test_lag_is_there_in_records_and_in_seconds(query):
    lags = {
        it["metric"]["partition"]: it["value"][1]
        for it in query('kafka_consumergroup_lag{consumergroup="shop"}')
    }
    assert lags == {"0": "7", "1": "6", "2": "5"}
    [seconds] = values(query('millrace_consumergroup_lag_seconds{consumergroup="shop", topic="orders"}'))
    assert AGE <= seconds < 2 * AGE


def test_each_panel_has_data_and_only_the_alert_for_lag_is_due(cluster, query):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    shown = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    for expression in shown:
        assert query(expression.replace("$node", ".*").replace("$__rate_interval", "1m")), expression

    [group] = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    assert [rule["alert"] for rule in group["rules"] if query(rule["expr"])] == ["MillraceGroupLagging"]
    declared = set(
        re.findall(r"^# TYPE (\w+)", get(cluster.nodes[0].http_address, "/metrics")[1], re.MULTILINE)
    )
    queried = {name for rule in group["rules"] for name in re.findall(r"(\w+){", rule["expr"])}
    assert queried - declared == {"up"}


def test_burrow_reads_the_commits_and_the_ends(cluster, tmp_path):
    address, servers = f"{HOST}:{free_ports(1)[0]}", cluster.address.split(",")
    config = {
        "general": {"pidfile": "burrow.pid"},
        "httpserver": {"default": {"address": address}},
        "cluster": {"ours": {"class-name": "kafka", "servers": servers, "offset-refresh": 1}},
        "consumer": {"ours": {"class-name": "kafka", "cluster": "ours", "servers": servers}},
    }
    (tmp_path / "burrow.yaml").write_text(yaml.dump(config))

    def lags():
        status, body = get(address, "/v3/kafka/ours/consumer/shop/lag")
        partitions = json.loads(body)["status"]["partitions"] if status == 200 else []
        return {it["partition"]: it["current_lag"] for it in partitions}

    with serving(ROOT / "target/clients/Burrow", "--config-dir", tmp_path, cwd=tmp_path):
        cluster.wait_until(lambda: lags() == {0: 7, 1: 6, 2: 5}, "Burrow to see the lag", TIMEOUT)


def test_lag_in_seconds_is_that_of_records_and_not_of_the_marker_before_them(broker, name):
    command(f"topic --create --topic {name} --partitions 1", broker)
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": name})
    producer.init_transactions(TIMEOUT)
    for _ in range(2):
        producer.begin_transaction()
        producer.produce(name, "x", timestamp=int(time.time() - AGE) * 1000)
        producer.commit_transaction(TIMEOUT)
    command(f"group --reset-offsets --group {name} --topic {name} --to-offset 1 --execute", broker)

    def seconds():
        page = get(broker.http_address, "/metrics")[1].splitlines()
        return sum(float(it.split()[-1]) for it in page if f'lag_seconds{{consumergroup="{name}"' in it)

    broker.wait_until(lambda: AGE <= seconds() < 2 * AGE, "the age of the second record")
