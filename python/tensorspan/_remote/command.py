"""`python -m tensorspan`."""

import sys
from argparse import ArgumentParser, Namespace

from .._errors import TensorspanError, bad_argument
from . import address, keys, server, wire
from .default_key import read_default_key


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="python -m tensorspan", description="Serve Python to Node on other machines.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    about = "run calls for Node programs that connect over TCP"
    serve = commands.add_parser("serve", help=about, description=f"{about.capitalize()}. A client can run any code.")
    serve.set_defaults(run=_serve)
    serve.add_argument(
        "--listen",
        default=address.DEFAULT,
        metavar="tcp://HOST:PORT",
        help="without --key, only loopback; port 0 takes a free one (default: %(default)s)",
    )
    serve.add_argument(
        "--key",
        metavar="FILE",
        help="this server's .key_secret file (default: your own key, which is made in ~/.config/tensorspan)",
    )
    serve.add_argument(
        "--allow",
        action="extend",
        nargs="+",
        metavar="PATH",
        help="the .key files of the clients that may connect, or folders of them",
    )
    serve.add_argument(
        "--max-message-bytes",
        type=int,
        default=wire.DEFAULT_LIMIT,
        metavar="N",
        help="the largest message to accept, with its tensors (default: 16 GiB)",
    )

    keygen = commands.add_parser("keygen", help="make a pair of keys for a server or a client")
    keygen.set_defaults(run=_keygen)
    keygen.add_argument("name", metavar="NAME", help="writes NAME.key, which is public, and NAME.key_secret")
    return parser


def _keygen(options: Namespace) -> None:
    public, secret = keys.generate(options.name)
    print(f"Wrote {public}, for the other side, and {secret}, to keep.")


def _serve(options: Namespace) -> None:
    if not wire.LEAST_LIMIT <= options.max_message_bytes < 2**53:
        raise bad_argument("--max-message-bytes", f"from {wire.LEAST_LIMIT} to 2^53 - 1", options.max_message_bytes)
    if (options.key is None) != (options.allow is None):
        raise TensorspanError("ERR_INVALID_ARGUMENT", "Pass both --key and --allow, or neither.")
    endpoint = address.resolve(options.listen, has_keys=options.key is not None)
    if options.key is None:
        loaded = read_default_key()
    else:
        loaded = keys.Keys(keys.read_secret(options.key), keys.read_allowed(options.allow))

    def announce(bound: str) -> None:
        print(f"Listening on {bound}", flush=True)

    server.run(endpoint, loaded, options.max_message_bytes, announce)


def main() -> int:
    options = _parser().parse_args()
    try:
        options.run(options)
    except TensorspanError as error:
        print(f"tensorspan: {error}", file=sys.stderr)
        return 1
    return 0
