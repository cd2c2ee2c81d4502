"""Where a server may listen."""

import re
import socket
from ipaddress import ip_address

from .._errors import TensorspanError, bad_argument

DEFAULT = "tcp://127.0.0.1:7347"


def resolve(address: str, *, has_keys: bool) -> str:
    """The endpoint to bind. Its host is numeric, so that ZeroMQ cannot read it otherwise than the check here did."""
    match = re.fullmatch(r"tcp://(?:\[([0-9a-fA-F:.]+)\]|([\w.*-]+)):(\d{1,5}|\*)", address, re.ASCII)
    if not match or int(port := match[3].replace("*", "0")) > 65535:
        raise bad_argument("--listen", f"an address such as {DEFAULT}", address)
    host = match[1] or match[2]
    try:
        ip = ip_address(host := "0.0.0.0" if host == "*" else host)
    except ValueError:
        ip = None
    if not has_keys and not (ip.is_loopback if ip else host == "localhost"):
        raise TensorspanError(
            "ERR_INVALID_ARGUMENT",
            f"Will not listen on {address} without keys, since each machine that may call it should have its own. "
            "Listen on 127.0.0.1, or make keys with `python -m tensorspan keygen` and pass --key and --allow.",
        )
    if host == "localhost":
        ip = ip_address("127.0.0.1")
    elif not ip and host not in (name for _, name in socket.if_nameindex()):
        try:
            ip = min((ip_address(row[4][0]) for row in socket.getaddrinfo(host, None)), key=lambda ip: ip.version)
        except (OSError, ValueError) as error:
            raise TensorspanError("ERR_CONNECT", f"Cannot find the address of {host}: {error}.") from None
    host = host if not ip else f"[{ip}]" if ip.version == 6 else str(ip)
    return f"tcp://{host}:{int(port) or '*'}"
