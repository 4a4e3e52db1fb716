"""The chart is rendered by Helm, and its pod's commands run as plain processes. No container is started."""

import json
import os
import re
import subprocess
import tomllib
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
import yaml

from stopgo.console.origins import AllowedOrigins, host_names
from stopgo.core.errors import StopgoError
from support import BASELINE, ROOT, STOPGO, conda_program, forbid, json_lines, stopgo

CHART = ROOT / "charts/stopgo"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DOCS = (ROOT / "docs/containers.md").read_text()


def helm(*arguments, values=""):
    program = conda_program("helm") or pytest.skip("needs helm, which .ci/install takes from conda-forge")
    command = [program, *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=values, capture_output=True, text=True)


def rendered(values=""):
    done = helm("template", "stopgo", "--namespace", "tools", values=values)
    assert done.returncode == 0, done.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each}


def project(folder, version, files):
    """Lays files out as Kubernetes mounts a ConfigMap or a Secret: links through `..data`, which an update swaps."""
    (folder / f"..{version}").mkdir(parents=True)
    for name, text in files.items():
        (folder / f"..{version}" / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..data_tmp").symlink_to(f"..{version}")
    (folder / "..data_tmp").replace(folder / "..data")


@contextmanager
def running(pod, root):
    """The pod's commands, with its paths under `root`, on a free port of loopback. Yields a client and its env."""

    def moved(text):
        return re.sub(r"/(etc|var/lib)/stopgo", lambda found: f"{root}{found[0]}", text)

    subprocess.run(list(map(moved, pod["initContainers"][0]["command"])), check=True)
    container = pod["containers"][0]
    env = {each["name"]: moved(each["value"]) for each in container["env"]}
    command = [*STOPGO, *container["args"], "--host=127.0.0.1", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env) as process:
        try:
            with httpx2.Client(base_url=process.stdout.readline().split()[-1], trust_env=False, timeout=60) as client:
                yield client, env
        finally:
            process.terminate()


@pytest.mark.slow
def test_two_pods_serve_one_ledger_under_the_services_names(cluster, state, tmp_path):
    pod = rendered()["Deployment", "stopgo"]["spec"]["template"]["spec"]
    public_key = stopgo("key").stdout
    secret = {"postgres-url": cluster.new_database(), "signing-key.json": (state / "signing-key.json").read_text()}
    files = {"stopgo.toml": "require_postgres = true", "main.cedar": BASELINE}
    with ExitStack() as stack:
        pods = []
        for root in (tmp_path / "a", tmp_path / "b"):
            project(root / "etc/stopgo/secret", 1, secret)
            project(root / "etc/stopgo/policy", 1, files)
            pods.append(stack.enter_context(running(pod, root)))
        token = json_lines(stopgo("token", "agent", "bot", "--json", env=pods[0][1]))[0]["token"]
        call = {
            "subject": {"type": "agent", "id": "bot"},
            "action": {"name": "pay"},
            "resource": {"type": "x", "id": "x"},
        }

        def ask(client, host="stopgo"):
            headers = {"Host": f"{host}:8470", "Authorization": f"Bearer {token}"}
            return client.post("/access/v1/evaluation", json=call, headers=headers)

        probes = [
            pod["containers"][0][f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")
        ]
        for client, env in pods:
            assert [client.get(path).status_code for path in probes] == [200, 200, 200]
            for host in ("stopgo", "stopgo.tools", "stopgo.tools.svc", "stopgo.tools.svc.cluster.local"):
                assert ask(client, host).json()["decision"] is True
            assert ask(client, "stopgo.example.com").status_code == 421
            assert stopgo("key", env=env).stdout == public_key
        client = pods[0][0]
        project(tmp_path / "a/etc/stopgo/policy", 2, files | {"main.cedar": BASELINE + forbid("no", "pay", "true")})
        while ask(client).json()["decision"]:
            pass
        cluster.stop()
        stack.callback(cluster.start)
        while client.get(probes[2]).status_code != 503:
            pass
        assert client.get(probes[1]).status_code == 200


@pytest.mark.slow
def test_the_chart_lints_and_confines_an_agent():
    values = re.search(r"(?s)```yaml\n(.*?)```", DOCS)[1]
    assert helm("lint", "--strict").returncode == helm("lint", "--strict", values=values).returncode == 0
    objects = rendered(values)
    agent = objects["Deployment", "stopgo-agent-support"]["spec"]["template"]
    server = objects["Deployment", "stopgo"]["spec"]["template"]
    network = objects["NetworkPolicy", "stopgo-agent-support"]["spec"]
    assert objects["RuntimeClass", agent["spec"]["runtimeClassName"]]["handler"] == "runsc"
    assert network["podSelector"]["matchLabels"] == agent["metadata"]["labels"] != server["metadata"]["labels"]
    assert network["egress"][0]["to"][0]["podSelector"]["matchLabels"] == server["metadata"]["labels"]
    assert objects["Service", "stopgo"]["spec"]["selector"] == server["metadata"]["labels"]
    assert "stopgo-state" not in json.dumps(agent)
    assert "runtimeClass" in helm("template", "--set", "gvisor.runtimeClass=", values=values).stderr


def test_the_dockerfile_and_the_chart_name_what_exists():
    text = (ROOT / "Dockerfile").read_text()
    copied = [name for line in re.findall(r"(?m)^COPY (?!--)(.*)", text) for name in line.split()[:-1]]
    assert copied == re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    assert all((ROOT / name).exists() for name in copied)
    assert set(re.search(r"EXTRAS=(.*)", text)[1].split(",")) <= PROJECT["optional-dependencies"].keys()
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == PROJECT["version"]


def test_only_exact_names_and_the_pods_own_address_are_let_in():
    origins = AllowedOrigins("0.0.0.0", lambda: "http://127.0.0.1:8470", host_names(["Stopgo.Tools:8470"]))
    assert origins.allows_host("stopgo.tools:80") and origins.allows_host("10.1.2.3:8470", reached="10.1.2.3")
    assert not origins.allows_host("stopgo.tools.example.com")
    for text in ("*", "*.svc", "", "https://stopgo.tools"):
        with pytest.raises(StopgoError, match="exact host name"):
            host_names([text])
