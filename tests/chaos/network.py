"""A network namespace for each node, on a bridge. The clients are on the bridge itself."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from chaos import linux

# Reserved for documentation, and known only inside the sandbox.
SUBNET = "192.0.2"
CLIENTS = f"{SUBNET}.100"

_tables = count()


def host_of(node: int) -> str:
    return f"{SUBNET}.{node}"


def build(nodes: Iterable[int]) -> None:
    _ip("link set lo up", "link add hub type bridge", f"addr add {CLIENTS}/24 dev hub", "link set hub up")
    for node in nodes:
        name = _name(node)
        _ip(
            f"netns add {name}",
            f"link add {name} type veth peer name eth0 netns {name}",
            f"link set {name} master hub up",
        )
        _ip("link set lo up", f"addr add {host_of(node)}/24 dev eth0", "link set eth0 up", inside=name)


def launcher(node: int) -> list[str]:
    """What runs a command on the node's host."""
    return ["nsenter", f"--net=/run/netns/{_name(node)}"]


@contextmanager
def firewall(node: int, incoming: str = "", outgoing: str = "") -> Iterator[None]:
    """Gives a node an nftables rule for each direction. Its packets to itself are spared."""
    nft = (*launcher(node), "nft", "--file", "-")
    table = f"table ip fault{next(_tables)}"
    # The resets that a `reject` sends must get out.
    spared = "tcp flags rst accept" if "reject" in incoming else ""
    rules = f"""{table} {{
        chain incoming {{
            type filter hook input priority 0
            iif lo accept
            {incoming}
        }}
        chain outgoing {{
            type filter hook output priority 0
            oif lo accept
            {spared}
            {outgoing}
        }}
    }}
    """
    linux.run(*nft, stdin=rules)
    try:
        yield
    finally:
        linux.run(*nft, stdin=f"delete {table}\n")


def _name(node: int) -> str:
    return f"node{node}"


def _ip(*commands: str, inside: str | None = None) -> None:
    linux.run("ip", *(["-netns", inside] if inside else []), "-batch", "-", stdin="\n".join(commands) + "\n")
