"""`berth manifests`."""

import codecs
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from webhook import policy_file
from webhook.errors import BerthError
from webhook.install import render
from webhook.install.options import Options
from webhook.manifests.writer import to_yaml
from webhook.model import labels
from webhook.model.disks import DRIVERS

_FAILURE = ("Ignore", "Fail")
_IN_CLUSTER = (
    "image",
    "replicas",
    "cert_manager",
    "tls_secret",
    "cloud_provider",
    "cloud_secret",
    "host_network",
    "port",
)


def configure(parser: ArgumentParser) -> None:
    namespace, name = _checked(labels.is_namespace, "a namespace"), _checked(labels.is_subdomain, "a Secret's name")
    add = parser.add_argument
    add("--policy", metavar="FILE", help="the policy file to install")
    add("--namespace", type=namespace, help=f"where to install; default: {Options().namespace}")
    add(
        "--exclude-namespace",
        type=namespace,
        action="append",
        default=[],
        metavar="NAMESPACE",
        help="never send it to berth; repeatable",
    )
    add("--failure-policy", choices=_FAILURE, help="for validation while berth is down; default: Ignore")
    add("--volume-failure-policy", choices=_FAILURE, help="for a new volume; default: Fail")
    add(
        "--anti-affinity-failure-policy",
        choices=_FAILURE,
        help="for a new all-namespaces anti-affinity term; default: Fail",
    )
    add("--backstop", action="store_true", help="add the all-namespaces rule as a ValidatingAdmissionPolicy")

    add = parser.add_argument_group("a server outside the cluster").add_argument
    url = _checked(re.compile(r"https://[^\s/?#@]+(/[^\s?#]*)?").fullmatch, "an https:// URL with no query")
    add(
        "--url", type=url, metavar="https://HOST:PORT", help="print only the webhook configurations, for a server there"
    )
    add("--ca-file", metavar="FILE", help="the CA of that server's certificate, or of the one in --tls-secret")

    group = parser.add_argument_group("a server in the cluster")
    add = group.add_argument
    add("--image", help=f"with no tag or digest, it takes berth's version; default: {Options().image}")
    add("--replicas", type=int, metavar="N", help=f"default: {Options().replicas}")
    add("--host-network", action="store_true", help="for an API server that cannot reach pod addresses")
    add("--port", type=int, metavar="N", help=f"the pods' port; default: {Options().port}")
    add("--no-monitor", action="store_true", help="leave out the monitor")
    add("--attach-limits", action="store_true", help="cap attachable disks per node")
    add("--cloud-provider", choices=[driver.provider for driver in DRIVERS], help="look disks up in this cloud")
    add("--cloud-secret", type=name, metavar="NAME", help="a Secret whose key `config` is the cloud's config file")
    add = group.add_mutually_exclusive_group().add_argument
    add("--cert-manager", action="store_true", help="have cert-manager issue the certificate")
    add("--tls-secret", type=name, metavar="NAME", help="use your own kubernetes.io/tls Secret")


def run(args: Namespace) -> int:
    _check_combination(args)
    given = {key: value for key, value in vars(args).items() if key in Options._fields and key != "policy" and value}
    options = Options(**given, exclude_namespaces=tuple(args.exclude_namespace), monitor=not args.no_monitor)
    if args.policy:
        data = policy_file.read_bytes(args.policy)
        options = options._replace(policy=policy_file.policy_from(data, args.policy), policy_text=_text(data))
    if args.ca_file:
        options = options._replace(ca_bundle=_bundle(args.ca_file))
    sys.stdout.write(to_yaml(*render.objects(options)))
    return 0


def _check_combination(args: Namespace) -> None:
    if bool(args.url or args.tls_secret) != bool(args.ca_file):
        raise BerthError("--url and --tls-secret each need --ca-file, and it needs one of them")
    for name in _IN_CLUSTER if args.url else ():
        if getattr(args, name):
            raise BerthError(f"--{name.replace('_', '-')} is for a server in the cluster, and does not go with --url")
    if args.cloud_secret and not args.cloud_provider:
        raise BerthError("--cloud-secret needs --cloud-provider")
    if args.replicas is not None and args.replicas < 2:
        raise BerthError("--replicas must be 2 or more, so that one answers while another restarts")
    if args.port is not None and not 1024 <= args.port <= 65535:
        raise BerthError("--port must be from 1024 to 65535, since berth does not run as root")


def _checked(valid: Callable[[str], object], what: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        if not valid(value):
            raise ArgumentTypeError(f"{value!r} is not {what}")
        return value

    return check


def _text(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n")


def _bundle(path: str) -> bytes:
    """The certificates alone: a private key in the same file must not reach the cluster."""
    try:
        return b"".join(c.public_bytes(Encoding.PEM) for c in x509.load_pem_x509_certificates(Path(path).read_bytes()))
    except OSError as error:
        raise BerthError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise BerthError(f"{path} holds no PEM certificate") from None
