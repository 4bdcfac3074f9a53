"""A cluster of two nodes on loopback."""

import json
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from scanning import connection, log, printed, sshd
from support import ATTACK, HARMLESS, NOUL, SECJEV, run, write_lines


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    # Without this file, a head node asks the clouds' metadata addresses where it runs, even with usage reports off.
    (home := tmp_path_factory.mktemp("home")).joinpath("ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray then takes 127.0.0.1 for its own address
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 2**27}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            yield cluster.address
        finally:
            cluster.shutdown()


def busy_workers():
    time.sleep(0.05)
    with suppress(psutil.Error):  # one has just ended
        return [p for p in psutil.Process().children(recursive=True) if "_worked" in "".join(p.cmdline()[:1])]


def test_a_scan_gives_the_local_findings_though_a_worker_is_killed(address, tmp_path):
    log(tmp_path / "auth.log.1", map(sshd, range(3)))
    log(tmp_path / "auth.log", [*map(sshd, range(3, 900)), "torn\n"])
    write_lines(tmp_path / "conn.json", [connection(7 * n) for n in range(300)])
    texts = [f"Room {n}. {HARMLESS}{ATTACK * (n % 50 == 0)}" for n in range(400)]
    write_lines(tmp_path / "results.jsonl", [{"untrusted_tool_response": text} for text in texts])
    local = run("scan", ".", "--all", cwd=tmp_path)
    with (tmp_path / ".out").open("w") as out:
        job = subprocess.Popen([*SECJEV, "scan", ".", "--all", "--ray", address], cwd=tmp_path, stdout=out)
        while not (workers := busy_workers()):
            assert job.poll() is None
        workers[0].kill()
        assert job.wait(200) == local.returncode == 1
    assert list(map(json.loads, (tmp_path / ".out").read_text().splitlines())) == printed(local)


def test_a_scan_gives_the_local_incidents(address, tmp_path):
    for host in range(3):
        log(tmp_path / f"{host}.log", [sshd(3 * n + host, host=f"web{host}") for n in range(3)])
    write_lines(tmp_path / "conn.json", [connection(7 * n) for n in range(300)])
    write_lines(tmp_path / "results.jsonl", [{"untrusted_tool_response": ATTACK}])
    local, spread = (run("scan", ".", "--incidents", *options, cwd=tmp_path) for options in ([], ["--ray", address]))
    assert printed(spread) == printed(local)
    assert [incident["count"] for incident in printed(local)] == [300, 1, 9]


def test_an_evaluation_gives_the_local_metrics(address, tmp_path):
    rows = [
        {"state": f"{n}. {ATTACK if n % 2 else HARMLESS}", "questions": {"q": NOUL | {"label": n % 2 == 1}}}
        for n in range(80)
    ]
    data = write_lines(tmp_path / "data.jsonl", rows)
    local, spread = (run("eval", data, *options, cwd=tmp_path) for options in ([], ["--ray", address]))
    assert printed(spread) == printed(local) != []
