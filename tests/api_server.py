"""A real etcd and kube-apiserver on loopback, with no controllers, for tests and benchmarks."""

import json
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path

import urllib3
import yaml

KUEUE = "kueue.x-k8s.io"
ROLE = Path(__file__).resolve().parents[1] / "deploy/clusterrole.yaml"
IS_INSTALLED = all(map(shutil.which, ("etcd", "kube-apiserver", "kubectl", "openssl")))
USERS = {"admin": "system:masters", "reader": "people", "stranger": "people"}  # The reader gets the shipped role.

_CLUSTER_WIDE = "AdmissionCheck ClusterQueue Cohort ResourceFlavor Topology WorkloadPriorityClass"
_KINDS = [*_CLUSTER_WIDE.split(), "LocalQueue", "Workload"]


def plural(kind):
    kind = kind.lower()
    return f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}es" if kind.endswith("s") else f"{kind}s"


def definition(kind, group=KUEUE, version="v1beta2"):
    """A CRD that takes any fields, the status among them."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural(kind)}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural(kind)},
            "scope": "Cluster" if kind in _CLUSTER_WIDE.split() else "Namespaced",
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def config_map(text):
    metadata = {"name": "kueue-manager-config", "namespace": "kueue-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": text}}


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {condition}"
        time.sleep(0.1)
    return result


def write_kubeconfig(path, cluster, user, **context):
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", **context}}],
    }
    path.write_text(json.dumps(config))
    return path


class ApiServer:
    def __init__(self, folder):
        self.folder, self.port, self._etcd_url = folder, free_port(), f"http://127.0.0.1:{free_port()}"
        self.url = f"https://127.0.0.1:{self.port}"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.cluster = {"server": self.url, "certificate-authority": str(folder / "cert.pem")}
        self._etcd = self._server = None
        self._created = {}  # by path

    def __enter__(self):
        try:
            self._set_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for process in filter(None, (self._server, self._etcd)):
            process.kill()
            process.wait()

    def _set_up(self):
        certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        files = ["-keyout", "key.pem", "-out", "cert.pem"]
        subprocess.run(["openssl", *certificate.split(), *files], cwd=self.folder, check=True, capture_output=True)
        lines = [f"{self.tokens[user]},{user},{user},{group}\n" for user, group in USERS.items()]
        (self.folder / "tokens.csv").write_text("".join(lines))
        self._http = urllib3.PoolManager(ca_certs=self.folder / "cert.pem", retries=False, timeout=120, maxsize=16)
        peer = f"http://127.0.0.1:{free_port()}"
        self._etcd = self._spawn(
            f"""etcd --data-dir etcd --listen-client-urls {self._etcd_url} --advertise-client-urls {self._etcd_url}
            --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"""
        )
        self.start()
        self.define(*map(definition, _KINDS))
        self.put(namespace("kueue-system"), yaml.safe_load(ROLE.read_text()))
        self.grant("reader", "shunter-reader")
        self._created.clear()

    def _spawn(self, command):
        with (self.folder / f"{command.split()[0]}.log").open("a") as log:
            return subprocess.Popen(command.split(), cwd=self.folder, stdout=log, stderr=log)

    def start(self):
        # With etcd 3.4, the watch cache can fail with 504.
        self._server = self._spawn(
            f"""kube-apiserver --etcd-servers {self._etcd_url} --bind-address 127.0.0.1 --advertise-address 127.0.0.1
            --secure-port {self.port} --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24
            --tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv
            --authorization-mode RBAC --service-account-issuer {self.url} --service-account-key-file key.pem
            --service-account-signing-key-file key.pem --watch-cache=false
            --disable-admission-plugins ServiceAccount,TaintNodesByCondition,Priority"""
        )
        until(self._is_ready)

    def stop(self):
        self._server.kill()
        self._server.wait()

    def _is_ready(self):
        assert self._server.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-2000:]
        try:
            return self.request("GET", "/readyz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def compact(self):
        """Have etcd forget its history, so that all earlier resource versions expire."""
        revision = self.request("GET", "/api/v1/namespaces").json()["metadata"]["resourceVersion"]
        answer = urllib3.request("POST", f"{self._etcd_url}/v3/kv/compaction", json={"revision": revision})
        assert answer.status == 200, answer.data

    def kubeconfig(self, user, **context):
        return write_kubeconfig(self.folder / f"{user}.config", self.cluster, {"token": self.tokens[user]}, **context)

    def request(self, method, path, body=None, user="admin"):
        headers = {"Authorization": f"Bearer {self.tokens[user]}", "Content-Type": "application/json"}
        return self._http.request(method, self.url + path, body=body and json.dumps(body), headers=headers)

    def grant(self, user, role):
        rbac = "rbac.authorization.k8s.io"
        self.put(
            {
                "apiVersion": f"{rbac}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": user},
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": role},
                "subjects": [{"apiGroup": rbac, "kind": "User", "name": user}],
            }
        )
        until(lambda: self.request("GET", "/api/v1/namespaces", user=user).status == 200)

    def define(self, *definitions, keep=False):
        """With `keep`, they outlast `clear`."""
        self.put(*definitions)
        for item in definitions if keep else ():
            del self._created[path_of(item)]
        for spec in (item["spec"] for item in definitions):
            self._await_discovery(spec["group"], spec["versions"][0]["name"], spec["names"]["plural"])

    def _await_discovery(self, group, version, name):
        until(lambda: f'"{name}"'.encode() in self.request("GET", f"/apis/{group}/{version}").data)
        until(lambda: f'"{group}/{version}"'.encode() in self.request("GET", "/apis").data)

    def put(self, *items):
        """Create or replace objects, with their status. Returns them as they are stored."""
        return [self._put(item) for item in items]

    def _put(self, item):
        own = ("resourceVersion", "uid", "finalizers", "deletionTimestamp", "creationTimestamp")
        body = {**item, "metadata": {name: value for name, value in item["metadata"].items() if name not in own}}
        path = path_of(item)
        answer = self.request("POST", path.rpartition("/")[0], body)
        if answer.status == 409:
            body["metadata"]["resourceVersion"] = self.request("GET", path).json()["metadata"]["resourceVersion"]
            answer = self.request("PUT", path, body)
        assert answer.status < 300, answer.data
        if item["kind"] in ("Node", "Pod") and "status" in item and not _includes(answer.json(), item["status"]):
            answer = self.request("PUT", f"{path}/status", answer.json() | {"status": item["status"]})
            assert answer.status < 300, answer.data
        if item["kind"] != "Namespace" and not item["metadata"]["name"].startswith("system-"):
            self._created[path] = None
        return answer.json()

    def delete(self, item):
        self._delete(path_of(item))

    def _delete(self, path):
        answer = self.request("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        assert answer.status < 300, answer.data
        del self._created[path]

    def clear(self):
        """Delete what was put, but for namespaces, which only a controller can finish off."""
        for path in reversed(list(self._created)):
            self._delete(path)


def path_of(item):
    version, metadata = item["apiVersion"], item["metadata"]
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural(item['kind'])}/{metadata['name']}"


def _includes(stored, status):
    return all(stored["status"].get(name) == status.get(name) for name in ("phase", "allocatable", "conditions"))
