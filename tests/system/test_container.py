"""The root file system of the container image, run as the Kubernetes manifests describe it."""

import os
import re
import signal
import tomllib
from pathlib import Path

import pytest
from harness import PROJECT_ROOT, PRWS, TIMEOUT_SECONDS, get, run_command, wait_until, write_files

pytestmark = pytest.mark.full

# Arguments: the image's root, the directory for /tmp, USER:GROUP, and the command.
START_SCRIPT = """
image=$1 tmp=$2 user=$3
shift 3
mount --bind -o ro "$image" "$image"
mount --bind "$tmp" "$image/tmp"
mount --rbind /dev "$image/dev"
mount -t proc proc "$image/proc"
exec /usr/sbin/chroot --userspec="$user" "$image" "$@"
"""


@pytest.fixture
def manifests():
    """By kind."""
    import yaml  # installed only for the full tests

    documents = yaml.safe_load_all((PROJECT_ROOT / "packaging/kubernetes/prws.yaml").read_text())
    return {document["kind"]: document for document in documents}


@pytest.fixture
def pod(manifests):
    return manifests["Deployment"]["spec"]["template"]["spec"]


def test_manifests_match_the_config_of_the_image(manifests, pod):
    config = tomllib.loads((PROJECT_ROOT / "packaging/container/prws.toml").read_text())
    ports = {port["name"]: port["containerPort"] for port in pod["containers"][0]["ports"]}
    assert config["listen"][0]["env"] == f"0.0.0.0:${{PORT:-{ports['http']}}}"
    assert config["metrics"]["listen"][0] == f"0.0.0.0:{ports['metrics']}"
    timeouts = tomllib.loads(manifests["ConfigMap"]["data"]["drain.toml"])["timeouts"]
    drain_seconds = sum(int(timeouts[key].removesuffix("s")) for key in ("drain_notice", "drain"))
    assert drain_seconds < pod["terminationGracePeriodSeconds"]


def test_image_serves_proxies_and_drains_as_process_1_with_a_read_only_root(
    manifests, pod, launch, serve, temp_directory
):
    if os.geteuid() != 0:
        pytest.skip("namespaces and chroot require root")
    image, tmp = temp_directory / "image", temp_directory / "tmp"
    run_command(PROJECT_ROOT / "packaging/container/assemble-root", PRWS, image)
    for directory in (image / "dev", image / "proc", tmp):
        directory.mkdir()
    tmp.chmod(0o777)
    api_config = 'paths."/api".upstream = { url = [{ env = "APP_URL" }], strip_prefix = true }'
    write_files(image / "etc/prws/conf.d", manifests["ConfigMap"]["data"] | {"api.toml": api_config})
    user = re.search(r"^USER (\S+)", (PROJECT_ROOT / "Containerfile").read_text(), re.M)[1]
    assert user == "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])

    command = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", START_SCRIPT, "sh", image, tmp, user]
    command += ["/usr/bin/prws", "run", "-c", "/etc/prws/prws.toml"]
    command += ["--set=listen=127.0.0.1:0", "--set=metrics.listen=127.0.0.1:0"]
    server = launch("env", "--ignore-environment", f"APP_URL={serve().url}", *command).wait_until_listening()
    server.admin = next(tmp.glob("prws-*/admin.sock"))
    assert server.get_stat("pid") == 1 and "warning" not in server.read_log()
    assert server.get("/").body == (PROJECT_ROOT / "conf/sample-site/index.html").read_bytes()
    assert server.get("/api/hello.txt").body == b"hello\n"

    def get_probe_status(name):
        return get(server.metrics_port, pod["containers"][0][name]["httpGet"]["path"]).status

    assert [get_probe_status(name) for name in ("startupProbe", "livenessProbe", "readinessProbe")] == [200] * 3
    server_pid = int(Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text())
    os.kill(server_pid, signal.SIGTERM)
    wait_until(lambda: get_probe_status("readinessProbe") == 503, "the readiness probe to fail")
    assert get_probe_status("livenessProbe") == server.get("/").status == 200
    os.kill(server_pid, signal.SIGTERM)
    assert server.process.wait(TIMEOUT_SECONDS) == 0
