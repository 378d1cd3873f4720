"""From a kubeconfig to the settings of the Kubernetes client, which deals with credentials and proxies."""

import os
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from shunter.errors import InvalidInputError
from shunter.kube.live.access import Access
from shunter.model.wording import did_you_mean, show

_NO_SERVER = ""  # The client's own default is an address on this machine.


def client_settings(access: Access) -> tuple[Any, str]:
    """The client's Configuration, and the namespace of the context."""
    settings, namespace = Configuration(host=_NO_SERVER), "default"
    paths = access.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    try:
        merger = KubeConfigMerger(paths)
        if merger.paths:
            namespace = _load(merger, access, settings)
        elif access.kubeconfig or access.context:
            raise InvalidInputError(f"there is no kubeconfig at {paths}")
        elif "KUBERNETES_SERVICE_HOST" in os.environ and not access.server:
            load_incluster_config(settings)
        elif not access.server:
            raise InvalidInputError(f"there is no kubeconfig at {paths}; name one with --kubeconfig")
    except InvalidInputError:
        raise
    except yaml.YAMLError:  # Its message quotes the file, which holds credentials.
        raise InvalidInputError(f"{paths}: not valid YAML") from None
    except ConfigException as error:
        raise InvalidInputError(f"{paths}: {str(error).partition('/{')[0]}") from None
    except (AttributeError, KeyError, TypeError, ValueError):  # The client takes the file's form on trust.
        raise InvalidInputError(f"{paths}: not a kubeconfig") from None
    _override(settings, access)
    if settings.host == _NO_SERVER:
        raise InvalidInputError(f"{paths}: the context's cluster has no server")
    return settings, namespace


def _load(merger: Any, access: Access, settings: Any) -> str:
    # Of several files, kubectl heeds the first that names a current context, and the client the last.
    current = (file.get("current-context") for file in merger.config_files.values())
    name = access.context or next(filter(None, current), None)
    if name is None:
        raise InvalidInputError("the kubeconfig has no current context; name one with --context")
    context = _named(merger, "context", name)
    for part, chosen in (("cluster", access.cluster), ("user", access.user)):
        if chosen:
            _named(merger, part, chosen)
            context[part] = chosen
    if access.token:
        context.pop("user", None)
    KubeConfigLoader(merger.config, name, config_base_path=None).load_and_set(settings)
    return str(context.get("namespace") or "default")


def _named(merger: Any, part: str, name: str) -> Any:
    known = {item["name"]: item.value.get(part) for item in merger.config.value[f"{part}s"]}
    if name not in known:
        raise InvalidInputError(f"the kubeconfig has no {part} {show(name)}{did_you_mean(name, known)}")
    return known[name]


def _override(settings: Any, access: Access) -> None:
    overrides = {
        "host": access.server,
        "ssl_ca_cert": access.certificate_authority,
        "cert_file": access.client_certificate,
        "key_file": access.client_key,
        "tls_server_name": access.tls_server_name,
    }
    for name, value in overrides.items():
        if value:
            setattr(settings, name, value)
    if settings.host:
        settings.host = (settings.host if "://" in settings.host else f"https://{settings.host}").rstrip("/")
    if access.token:
        settings.api_key, settings.refresh_api_key_hook = {"BearerToken": f"Bearer {access.token}"}, None
    if access.insecure_skip_tls_verify:
        settings.verify_ssl = False
