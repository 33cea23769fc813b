"""`berth serve`."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from datetime import timedelta

from webhook.cli.options import address
from webhook.errors import BerthError
from webhook.model import labels
from webhook.model.disks import DRIVERS
from webhook.server.process.master import serve
from webhook.server.settings import Settings

_LABELLER_BIND = ":9001"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--bind",
        "--addr",
        "-addr",
        type=address,
        metavar="HOST:PORT",
        help=f"with no HOST, every address; default: {Settings().bind}",
    )
    add("--workers", type=_workers, default=Settings().workers, metavar="N", help="processes; default: %(default)s")
    add("--policy", metavar="FILE", help="reloaded when it changes")

    add = parser.add_argument_group("certificates").add_argument
    add("--cert-dir", default="certs", metavar="DIR", help="holds tls.crt and tls.key; default: %(default)s")
    # The single-dash spellings are Go's, for cloud-pv-admission-labeler's deployments.
    add("--tls-cert-path", "-tls-cert-path", metavar="FILE", help="instead of DIR/tls.crt")
    add("--tls-key-path", "-tls-key-path", metavar="FILE", help="instead of DIR/tls.key")
    add("--client-ca-file", metavar="FILE", help="answer reviews only to clients with a certificate from this CA")
    add(
        "--cert-secret",
        type=_secret,
        metavar="NAMESPACE/NAME",
        help="keep a CA and a pair there, renew and inject them",
    )
    add("--cert-host", action="append", default=[], metavar="NAME_OR_IP", help="with --cert-secret; may be repeated")
    add("--ca-lifetime", type=_duration, default=Settings().ca_lifetime, metavar="DURATION", help="default: 3650d")
    add("--cert-lifetime", type=_duration, default=Settings().cert_lifetime, metavar="DURATION", help="default: 365d")

    cluster = parser.add_argument_group("cluster access, for attach limits and what the policy turns on")
    add = cluster.add_mutually_exclusive_group().add_argument
    add("--kubeconfig", metavar="FILE")
    add("--in-cluster", action="store_true", help="use the pod's service account")
    cluster.add_argument("--no-attach-limits", action="store_true", help="leave CSINodes alone")

    add = parser.add_argument_group("disk look-ups").add_argument
    add("--cloud-provider", "-cloud-provider", choices=[driver.provider for driver in DRIVERS])
    add("--cloud-config", "-cloud-config", metavar="FILE")


def run(args: Namespace) -> int:
    if args.cloud_config and not args.cloud_provider:
        raise BerthError("--cloud-config needs --cloud-provider")
    certificate = args.tls_cert_path or os.path.join(args.cert_dir, "tls.crt")
    if args.cert_secret:
        _check_secret_flags(args)
    elif args.cert_host:
        raise BerthError("--cert-host needs --cert-secret")
    elif not os.path.exists(certificate):
        raise BerthError(f"no certificate at {certificate}; make one with `berth certs --dir DIR --host NAME`")
    serve(
        Settings(
            bind=args.bind or (_LABELLER_BIND if args.tls_cert_path else Settings().bind),
            workers=args.workers,
            certificate=certificate,
            key=args.tls_key_path or os.path.join(args.cert_dir, "tls.key"),
            client_ca=args.client_ca_file,
            cert_secret=args.cert_secret or "",
            cert_hosts=tuple(args.cert_host),
            ca_lifetime=args.ca_lifetime,
            cert_lifetime=args.cert_lifetime,
            policy=args.policy,
            kubeconfig=args.kubeconfig,
            in_cluster=args.in_cluster,
            attach_limits=not args.no_attach_limits,
            cloud_provider=args.cloud_provider,
            cloud_config=args.cloud_config or None,
        )
    )
    return 0


def _check_secret_flags(args: Namespace) -> None:
    if not args.cert_host or not (args.kubeconfig or args.in_cluster):
        raise BerthError("--cert-secret needs --cert-host, and --kubeconfig or --in-cluster")
    if args.tls_cert_path or args.tls_key_path:
        raise BerthError("--cert-secret writes the pair to --cert-dir, so it does not go with --tls-cert-path")
    with suppress(OSError):
        os.makedirs(args.cert_dir, exist_ok=True)
    if not os.path.isdir(args.cert_dir) or not os.access(args.cert_dir, os.W_OK):
        raise BerthError(f"--cert-secret needs a --cert-dir that can be written to, and {args.cert_dir} is not one")


def _secret(value: str) -> str:
    namespace, _, name = value.partition("/")
    if not labels.is_namespace(namespace) or not labels.is_subdomain(name):
        raise ArgumentTypeError(f"{value!r} is not NAMESPACE/NAME")
    return value


def _duration(value: str) -> timedelta:
    found = re.fullmatch(r"(\d{1,5})([smhd])", value)
    seconds = int(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[found[2]] if found else 0
    if seconds < 10:
        raise ArgumentTypeError(f"{value!r} is not a duration of at least 10s, such as 12h or 90d")
    return timedelta(seconds=seconds)


def _workers(value: str) -> int:
    if not re.fullmatch(r"[1-9]\d?", value):
        raise ArgumentTypeError(f"{value!r} is not a number from 1 to 99")
    return int(value)
