"""Clusters over several hosts, each a network namespace, and the files in deploy/."""

import base64
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.integration.services import BUCKET, ROOT, SECRET, Minio, call, free_port, listens, until

NAMES = ["scheduler", "worker-0", "worker-1", "driver", "s3"]
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(NAMES, 2)}
BRIDGE = "10.77.0.1"


@pytest.fixture(scope="module", autouse=True)
def network():
    def ip(line):
        call("ip", *line.split())

    ip("link add hub type bridge")
    ip(f"address add {BRIDGE}/24 dev hub")
    ip("link set hub up")
    for name, address in ADDRESSES.items():
        ip(f"netns add {name}")
        ip(f"link add {name} type veth peer name eth0 netns {name}")
        ip(f"link set dev {name} master hub up")
        ip(f"-n {name} address add {address}/24 dev eth0")
        ip(f"-n {name} link set eth0 up")
        ip(f"-n {name} link set lo up")


@pytest.fixture
def project(tmp_path):
    """A copy of the files that a user would edit, with a certificate."""
    for name in ("deploy", "jobs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("tls", ".env"))
    call("deploy/make-certificate", "deploy/tls", cwd=tmp_path)
    return tmp_path


@pytest.fixture
def on(start, tmp_path):
    """Start a command on a host. As in a container, ``files`` appear at their paths, and /srv is empty."""
    hosts = tmp_path / "hosts"
    lines = [f"{address} {name} mwee-{name}" for name, address in ADDRESSES.items()]
    hosts.write_text("\n".join(["127.0.0.1 localhost", *lines, ""]))

    def run(host, *words, files=None, env=None):
        steps = [["mount", "--bind", hosts, "/etc/hosts"]]
        steps += [["mount", "-t", "tmpfs", "tmpfs", place] for place in ("/run", "/srv")]
        steps += [["install", "-D", source, target] for target, source in (files or {}).items()]
        script = "\n".join(shlex.join(map(str, step)) for step in [*steps, ["exec", *words]])
        env = {"HOME": str(tmp_path)} | (env or {})
        return start("ip", "netns", "exec", host, "sh", "-ec", script, env=env)

    return run


def scheduler_is_up():
    return listens(8786, ADDRESSES["scheduler"])


def test_a_tls_cluster_runs_the_job_and_turns_strangers_away(on, project, long_job, demo):
    def certificate(folder):
        return [
            "--tls-ca-file=deploy/tls/cert.pem",
            f"--tls-cert={folder}/cert.pem",
            f"--tls-key={folder}/key.pem",
        ]

    common = ["--no-dashboard", "--dashboard-address=127.0.0.1:0", *certificate("deploy/tls")]
    on("scheduler", "dask", "scheduler", "--protocol=tls", "--host=scheduler", *common)
    worker = ["dask", "worker", "tls://scheduler:8786", "--no-nanny", "--nthreads=1", *common]
    first = on("worker-0", *worker, "--memory-limit=2GB")
    until(scheduler_is_up)

    # A client that trusts the scheduler, but has no certificate of its own.
    program = """
import socket, ssl
context = ssl.create_default_context(cafile="deploy/tls/cert.pem")
context.check_hostname = False
print("received", context.wrap_socket(socket.create_connection(("scheduler", 8786), 20)).recv(1))
"""
    anonymous = on("driver", sys.executable, "-c", program)
    call("deploy/make-certificate", "stranger", cwd=project)
    job = ["mwee-dask", "submit", long_job.input, *long_job.options, "--out", "run"]
    plain = on("driver", *job, "--scheduler", "scheduler:8786")
    apart = ["--out", "other"]  # The two start together, and would race for one run's lock.
    stranger = on("driver", *job, *apart, "--scheduler", "scheduler:8786", *certificate("stranger"))
    assert "CERTIFICATE_REQUIRED" in anonymous.ends_with(1)
    assert "demands TLS" in plain.ends_with(1).splitlines()[-1]
    assert "may not accept this certificate" in stranger.ends_with(1).splitlines()[-1]
    assert "Traceback" not in plain.said + stranger.said

    # A smaller worker joins during the job, and the first one leaves.
    driver = on("driver", *job, "--scheduler", "scheduler:8786", *certificate("deploy/tls"))
    until(lambda: driver.poll() is not None or list(project.glob("run/work/*/survey/*.npz")))
    on("worker-1", *worker, "--memory-limit=700MB")
    until(lambda: driver.poll() is not None or list(project.glob("run/work/*/solve/*.npz")))
    first.terminate()
    assert "lost worker" in driver.ends_with(0)
    long_job.agrees_with(project / "run")

    on("driver", "mwee-dask", "submit", "jobs/tls.toml").ends_with(0)
    demo.agrees_with(project / "runs/tls.zarr")


def run_containers(on, containers):
    """Each is a role's words, files and environment."""

    def run(host):
        words, files, env = containers[host.partition("-")[0]]
        return on(host, *words, files=files, env=env)

    workers = [run(host) for host in ("scheduler", "worker-0", "worker-1")][1:]
    until(lambda: all("Registered to" in worker.said for worker in workers))
    assert SECRET not in run("driver").ends_with(0)


def test_the_compose_file(on, project, demo):
    words = ["docker-compose", "-f", "deploy/compose.yaml", "config", "--format", "json"]
    model, containers = json.loads(call(*words, cwd=project, env=os.environ | {"S3_SECRET": SECRET})), {}
    for name, service in model["services"].items():
        assert "ports" not in service
        secrets = [secret["source"] for secret in service.get("secrets", [])]
        files = {f"/run/secrets/{secret}": model["secrets"][secret]["file"] for secret in secrets}
        files |= {one["target"]: one["source"] for one in service.get("volumes", []) if one["type"] == "bind"}
        containers[name] = service.get("entrypoint") or service["command"], files, service.get("environment")

    words, _, env = containers["s3"]
    on("s3", *words, env=env)
    run_containers(on, containers)
    client = Minio(project, ADDRESSES["s3"], 9000)
    demo.agrees_with(f"{BUCKET}/runs/compose.zarr", client.filesystem())


@pytest.fixture
def api_server(start, tmp_path):
    """The environment in which kubectl uses it."""
    data, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    start(
        "etcd",
        f"--listen-client-urls={data}",
        f"--advertise-client-urls={data}",
        f"--listen-peer-urls={peers}",
    )
    call("openssl", "genrsa", "-out", tmp_path / "accounts.key", "2048")
    (tmp_path / "tokens").write_text("dummy-token,admin,admin,system:masters\n")
    start(
        "kube-apiserver",
        *(f"--etcd-servers={data}", f"--secure-port={port}", "--bind-address=127.0.0.1"),
        *(f"--advertise-address={BRIDGE}", "--service-cluster-ip-range=10.78.0.0/24", "--cert-dir=api"),
        *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
        *("--service-account-issuer=https://localhost", "--token-auth-file=tokens"),
    )
    env = {"KUBECONFIG": str(tmp_path / "kubeconfig"), "HOME": str(tmp_path)}
    until(lambda: listens(port))
    for line in (
        f"set-cluster test --server=https://127.0.0.1:{port} --certificate-authority=api/apiserver.crt",
        "set-credentials admin --token=dummy-token",
        "set-context test --cluster=test --user=admin",
        "use-context test",
    ):
        call("kubectl", "config", *line.split(), cwd=tmp_path, env=os.environ | env)
    until(lambda: start("kubectl", "get", "namespace", "default", env=env).wait() == 0)
    return os.environ | env


def test_the_kubernetes_manifests(on, project, demo, api_server):
    def kubectl(line):
        return call("kubectl", *line.split(), cwd=project, env=api_server)

    kubectl("label namespace default pod-security.kubernetes.io/warn=restricted")
    kubectl("apply --dry-run=server --validate=strict --warnings-as-errors -f deploy/kubernetes")

    def mounted(volume, folder):
        if "secret" in volume:
            stored = secret(volume["secret"]["secretName"])
        elif "configMap" in volume:
            stored = json.loads(kubectl(f"get configmap {volume['configMap']['name']} -o json"))["data"]
        else:
            return {}
        for name, content in stored.items():
            (project / f"{volume['name']}-{name}").write_text(content)
        return {f"{folder}/{name}": project / f"{volume['name']}-{name}" for name in stored}

    def secret(name):
        stored = json.loads(kubectl(f"get secret {name} -o json"))["data"]
        return {key: base64.b64decode(value).decode() for key, value in stored.items()}

    with Minio(project, BRIDGE) as s3:
        (project / "s3.env").write_text("".join(f"{key}={value}\n" for key, value in s3.env.items()))
        for line in (ROOT / "docs/clusters.md").read_text().splitlines():
            if line.startswith("kubectl create"):
                kubectl(line.removeprefix("kubectl"))

        containers = {}
        for file in Path(project, "deploy/kubernetes").iterdir():
            for manifest in yaml.safe_load_all(file.read_text()):
                if pod := manifest["spec"].get("template", {}).get("spec"):
                    [container], volumes = pod["containers"], {one["name"]: one for one in pod["volumes"]}
                    files, env = {}, {}
                    for mount in container["volumeMounts"]:
                        files |= mounted(volumes[mount["name"]], mount["mountPath"])
                    for source in container.get("envFrom", []):
                        env |= secret(source["secretRef"]["name"])
                    containers[container["name"]] = container["command"], files, env
        run_containers(on, containers)
        demo.agrees_with(f"{BUCKET}/runs/kubernetes.zarr", s3.filesystem())
