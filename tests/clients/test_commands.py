"""`millrace topic`, `produce`, `consume`, `group` and `top`."""

import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
import termios
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, Producer

from clients import CODECS, TIMEOUT, run
from commands import MILLRACE, as_json, background, command, json_lines, words
from harness.broker import HOST, Broker, free_ports

NASTY = "a\x1b[2J\x9b\x07"


def on_a_terminal(arguments, until, keys=b""):
    """What a command writes to its terminal. The keys are pressed once it has written `until`."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    with subprocess.Popen(arguments, stdin=theirs, stdout=theirs, start_new_session=True) as process:
        try:
            shown = b""
            while until not in shown:
                assert select.select([ours], [], [], TIMEOUT)[0], shown
                shown += os.read(ours, 1 << 16)
            os.write(ours, keys)
            while process.poll() is None:
                shown += os.read(ours, 1 << 16) if select.select([ours], [], [], 0.05)[0] else b""
            assert process.returncode == 0
            assert termios.tcgetattr(theirs)[3] & termios.ECHO, "the terminal was left raw"
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    return shown.decode()


def test_a_topics_life(broker, name):
    command(f"topic --create --topic {name} --partitions 2 --config retention.ms=60000", broker)
    assert "TOPIC_ALREADY_EXISTS" in command(f"topic --create --topic {name}", broker, status=1).stderr
    command(f"topic --create --topic {name} --if-not-exists", broker)
    command(
        f"topic --alter --topic {name} --partitions 3 --config segment.ms=5000 --delete-config retention.ms",
        broker,
    )
    command(f"produce --topic {name} --partition 2", broker, text="a\nb\n")

    described = as_json(f"topic --describe --topic {name}", broker)
    assert [(it["leader"], it["end_offset"]) for it in described["partitions"]] == [(1, 0), (1, 0), (1, 2)]
    assert described["configs"] == [{"topic": name, "config": "segment.ms", "value": "5000"}]
    assert re.search(rf"^{name} +3 +1$", command("topic", broker).stdout, re.MULTILINE)

    command(f"topic --delete --topic {name}", broker)
    assert "UNKNOWN_TOPIC" in command(f"topic --delete --topic {name}", broker, status=1).stderr
    assert "UNKNOWN_TOPIC" in command(f"consume --topic {name}", broker, status=1).stderr


def test_keys_go_where_other_clients_put_them(broker, topic):
    lines = [f"{'k' * (n % 9)}{n}\tvalue {n}" for n in range(50)]
    for codec in CODECS:
        options = f"--reader-property parse.key=true --compression-codec {codec}"
        places = json_lines(f"produce --topic {topic.name} {options}", broker, text="\r\n".join(lines))
    assert {batch.codec for batch in topic.batches()} == set(CODECS)
    run(
        "kcat", "-b", broker.address, "-P", "-t", topic.name, "-K\t", "-X", "partitioner=murmur2", lines=lines
    )

    records = json_lines(f"consume --topic {topic.name} --from-beginning -e", broker)
    assert len(records) == 6 * len(lines)
    assert len({(it["key"], it["partition"]) for it in records}) == len(lines)
    stored = {(it["partition"], it["offset"]): f"{it['key']}\t{it['value']}" for it in records}
    assert [stored[it["partition"], it["offset"]] for it in places] == lines


def test_megabytes_of_keyed_lines_arrive_once_and_in_order(broker, topic):
    lines = [f"{n % 50}\t{n:0200}" for n in range(15_000)]
    places = json_lines(
        f"produce --topic {topic.name} --reader-property parse.key=true", broker, text="\n".join(lines)
    )
    records = json_lines(f"consume --topic {topic.name} --from-beginning -e", broker)
    stored = {(it["partition"], it["offset"]): f"{it['key']}\t{it['value']}" for it in records}
    assert [stored.pop((it["partition"], it["offset"])) for it in places] == lines
    assert not stored
    assert all(early["offset"] < late["offset"] for early, late in zip(places, places[50:], strict=False))


def test_a_line_that_nearly_fills_a_batch_gets_its_own(broker, name, tmp_path):
    lines = tmp_path / "lines"
    lines.write_text("x\n" * 7000 + "y" * 1_000_000 + "\n")
    with lines.open() as file:
        subprocess.run(
            [broker.millrace, "produce", f"--bootstrap-server={broker.address}", f"--topic={name}"],
            stdin=file,
            check=True,
        )
    assert len(json_lines(f"consume --topic {name} --from-beginning -e", broker)) == 7001


def test_a_line_without_its_key_is_named_and_those_before_it_are_kept(broker, name):
    done = command(
        f"produce --topic {name} --reader-property parse.key=true", broker, text="a\t1\nb\nc\t3\n", status=1
    )
    assert "line 2" in done.stderr
    assert (
        command(
            f"consume --topic {name} --from-beginning -e --formatter-property print.key=true", broker
        ).stdout
        == "a\t1\n"
    )


def test_a_group_resumes_lags_is_reset_and_is_deleted(broker, name):
    command(f"produce --topic {name}", broker, text="".join(f"{n}\n" for n in range(10)))
    consume = f"consume --topic {name} --group {name} --from-beginning --max-messages"
    assert [command(f"{consume} 2", broker).stdout for _ in range(2)] == ["0\n1\n", "2\n3\n"]

    def offsets():
        [row] = as_json(f"group --describe --group {name}", broker)["offsets"]
        return row["current_offset"], row["log_end_offset"], row["lag"]

    command(f"group --reset-offsets --group {name} --topic {name} --to-latest", broker)
    assert offsets() == (4, 10, 6)
    command(f"group --reset-offsets --group {name} --all-topics --shift-by -3 --execute", broker)
    assert offsets() == (1, 10, 9)
    command(f"group --delete --group {name}", broker)
    assert "no group" in command(f"group --describe --group {name}", broker, status=1).stderr


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_members_are_shown_and_their_names_cannot_disturb_the_terminal(broker, name, protocol):
    command(f"produce --topic {name}", broker, text=f"{NASTY}\n{NASTY}\n")
    group = NASTY + protocol
    settings = {
        "group.id": group,
        "client.id": NASTY,
        "group.protocol": protocol,
        "enable.auto.commit": False,
    }
    consumer = Consumer({"bootstrap.servers": broker.address, "auto.offset.reset": "earliest", **settings})
    try:
        consumer.subscribe([name])
        consumer.commit(consumer.poll(TIMEOUT), asynchronous=False)
        [member] = as_json("group --describe --members", broker, "--group", group)["members"]
        assert (member["client_id"], member["assignment"]) == (NASTY, [f"{name}-0"])
        shown = [
            command(line, broker).stdout for line in ["group", "group --describe", "group --describe --json"]
        ]
        shown.append(command(f"consume --topic {name}", broker, "--group", group, status=1).stderr)
        assert "has members" in shown[-1]
    finally:
        consumer.close()
    shown.append(on_a_terminal(words(f"consume --topic {name} --from-beginning -e", broker), b"\n"))
    shown.append(command(f"top --interval 200 {broker.http_address}").stdout)
    assert all("[2J" in text and not re.search("[\x1b\x9b\x07]", text) for text in shown), shown
    assert command(f"consume --topic {name} --from-beginning -e", broker).stdout == f"{NASTY}\n{NASTY}\n"


def test_read_committed_leaves_out_what_was_aborted(broker, name):
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": name})
    producer.init_transactions(TIMEOUT)
    for value, end in [(b"\xff", producer.commit_transaction), ("aborted", producer.abort_transaction)]:
        producer.begin_transaction()
        producer.produce(name, value, headers={"h": "1"})
        producer.flush(TIMEOUT)
        end(TIMEOUT)
    consume = f"consume --topic {name} --from-beginning -e"
    assert len(json_lines(consume, broker)) == 2
    [record] = json_lines(f"{consume} --isolation-level read_committed", broker)
    assert (record["value"], record["headers"]) == ({"base64": "/w=="}, [{"key": "h", "value": "1"}])


def test_consume_follows_until_ctrl_c_and_then_commits(broker, topic):
    with background(
        f"consume --topic {topic.name} --group {topic.name} --from-beginning", broker
    ) as consumer:
        command(f"produce --topic {topic.name}", broker, text="news\n")
        assert consumer.process.stdout.readline() == "news\n"
        consumer.process.send_signal(signal.SIGINT)
        consumer.finish()
    assert {it["lag"] for it in as_json(f"group --describe --group {topic.name}", broker)["offsets"]} == {0}


def test_consume_commits_as_it_goes(broker, topic):
    def lag():
        described = command(f"group --describe --group {topic.name} --json", broker, status=None).stdout
        return sum(it["lag"] for it in json.loads(described)["offsets"]) if described else None

    command(f"produce --topic {topic.name}", broker, text="news\n")
    with background(f"consume --topic {topic.name} --group {topic.name} --from-beginning", broker):
        broker.wait_until(lambda: lag() == 0, "a commit")


def test_top_shows_every_part_and_leaves_the_terminal_as_it_was(broker):
    shown = on_a_terminal([MILLRACE, "top", broker.http_address], b"quit", keys=b"q")
    assert all(part in shown for part in ["Cores", "controller", "p99.9", "Busiest", "Lagging"])
    with background("bench --duration 1m --rate 200 --quiet", broker) as load:
        busy = re.compile(r"Produce +[1-9].* (µs|ms)(.|\n)*millrace-bench\S* +[1-9]")
        broker.wait_until(
            lambda: busy.search(command(f"top --interval 200 {broker.http_address}").stdout),
            "the load",
            TIMEOUT,
        )
        load.process.terminate()
        load.finish(status=130)


def test_a_closed_pipe_ends_a_command_quietly(broker, name):
    command(f"produce --topic {name}", broker, text="a\n")
    lines = ["topic", "group", "cluster status", f"consume --topic {name} --from-beginning"]
    unconnected = ["completions bash", f"top --interval 50 {broker.http_address}"]
    for arguments in [words(line, broker) for line in lines] + [words(line, None) for line in unconnected]:
        reading, writing = os.pipe()
        os.close(reading)
        done = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE, timeout=TIMEOUT)
        os.close(writing)
        assert (done.returncode, done.stderr) == (0, b""), arguments


def test_a_cluster_that_cannot_be_reached_is_named_with_the_reason():
    nobody = SimpleNamespace(address=",".join(f"{HOST}:{port}" for port in free_ports(2)))
    for line in [
        "topic",
        "produce --topic t",
        "consume --topic t",
        "group",
        "cluster drain 1",
        f"import --source {nobody.address}",
    ]:
        [said] = command(line, nobody, status=1).stderr.splitlines()
        assert all(f"{address}: Connection refused" in said for address in nobody.address.split(","))
    assert "Connection refused" in command(f"top {nobody.address}", status=1).stderr
    with socket.create_server((HOST, 0)) as silent:
        deaf = SimpleNamespace(address=f"{HOST}:{silent.getsockname()[1]}")
        assert f"{deaf.address}: no answer in 5s" in command("topic", deaf, status=1).stderr


def test_a_login_comes_from_a_clients_properties(tmp_path):
    module = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    settings = {
        "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.jaas.config": f'{module} username="ann" password="right" user_ann="right";',
    }
    with Broker(tmp_path, MILLRACE, settings) as broker:
        broker.spawn()
        broker.wait_until(lambda: "started" in broker.last_words(), "the start")
        for password in ["right", "wrong"]:
            login = f'sasl.mechanism=PLAIN\nsasl.jaas.config={module} username="ann" password="{password}";'
            (tmp_path / password).write_text(
                f"bootstrap.servers={broker.address}\nsecurity.protocol=SASL_PLAINTEXT\n{login}"
            )
        command(f"produce --topic t --command-config {tmp_path}/right", text="in\n")
        assert (
            command(f"consume --topic t --from-beginning -e --command-config {tmp_path}/right").stdout
            == "in\n"
        )
        refused = command(f"topic --command-config {tmp_path}/wrong", status=1).stderr
        assert f"{broker.address}: authentication was refused" in refused
        assert "security.protocol" in command("topic", broker, status=1).stderr


def test_bash_takes_its_completions():
    script = (
        command("completions bash").stdout
        + '\nCOMP_WORDS=(millrace cluster dr) COMP_CWORD=2; _millrace millrace dr cluster; echo "$COMPREPLY"'
    )
    assert run("bash", lines=[script]) == ["drain"]
