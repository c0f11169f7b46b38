"""How `rayop run` reads its flags, variables and file, up to the point where it would connect."""

import os
import sys

import pytest

from rayop import cli
from rayop.config.settings import KUBERAY_VARIABLES
from rayop.operator import main
from rayop.plugin.registry import activate


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Gives the config with which the operator would start, or else the error."""
    for name in [name for name in os.environ if name.startswith("RAYOP_") or name in KUBERAY_VARIABLES]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    started = []

    def start(config, *_):
        activate(config)
        started.append(config)
        return 0

    monkeypatch.setattr(main, "run", start)

    def run(flags="", file=None, **env):
        if file is not None:
            (tmp_path / "config.yaml").write_text(file)
            flags += " -config config.yaml"
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            for name, value in env.items():
                patch.setenv(name, value)
            patch.setattr(sys, "argv", ["rayop", "run", *flags.split()])
            cli.main()
        return capsys.readouterr().err if ended.value.code else started.pop()

    return run


@pytest.mark.parametrize("dash", ["-", "--"])
def test_kuberays_flags_take_one_dash_or_two(run, dash):
    flags = """@batch-scheduler=volcano @leader-election-namespace default @use-kubernetes-proxy @enable-metrics=true
        @enable-leader-election=false @watch-namespace a,b @qps=100 @burst 50 @reconcile-concurrency=2
        @feature-gates=RayCronJob=false,RayServiceIncrementalUpgrade=true @health-probe-bind-address :1
        @metrics-addr=:2 @log-file-path /log @log-stdout-encoder console @log-file-encoder=console
        @forced-cluster-upgrade @zap-log-level debug"""
    assert run(flags.replace("@", dash)).model_dump(exclude_unset=True) == {
        "batch_scheduler": "volcano",
        "leader_election_namespace": "default",
        "use_kubernetes_proxy": True,
        "enable_metrics": True,
        "enable_leader_election": False,
        "watch_namespace": ["a", "b"],
        "qps": 100,
        "burst": 50,
        "reconcile_concurrency": 2,
        "feature_gates": {"RayCronJob": False, "RayServiceIncrementalUpgrade": True},
        "probe_addr": ":1",
        "metrics_addr": ":2",
        "log_file": "/log",
        "log_stdout_encoder": "console",
        "log_file_encoder": "console",
    }


def test_a_flag_beats_a_variable_which_beats_the_file(run):
    assert run(file="burst: 1").burst == 1
    assert run(file="burst: 1", RAYOP_BURST="2").burst == 2
    assert run("-burst=3", file="burst: 1", RAYOP_BURST="2").burst == 3
    assert run(file="clusterDomain: a", CLUSTER_DOMAIN="b").cluster_domain == "b"
    assert run(CLUSTER_DOMAIN="b", RAYOP_CLUSTER_DOMAIN="c").cluster_domain == "c"


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"file": "batchSchedular: x"}, "config.yaml:1: unknown key batchSchedular; did you mean batchScheduler?"),
        ({"flags": "-batch-scheduler=volcanoe"}, "did you mean volcano?"),
        ({"flags": "-batch-scheduler=slurm"}, "the installed plugins are: "),
        ({"flags": "-batch-scheduler=kueue"}, "name it under admission"),
        ({"flags": "-batch-scheduler=volcano -enable-batch-scheduler"}, "both set"),
        ({"flags": "-enable-batch-scheduler", "file": "batchScheduler: yunikorn"}, "both set"),
        ({"file": "batchScheduler: volcano\nplugins: {volcano: {nope: 1}}"}, "plugins.volcano: unknown key nope"),
        ({"file": "plugins: {vulcano: {}}"}, "did you mean volcano?"),
        ({"flags": "-feature-gates=RayCronJobs=true"}, "did you mean RayCronJob?"),
        ({"flags": "-qps=fast"}, "the command line: qps"),
        ({"RAYOP_ENABLE_METRICS": "maybe"}, "RAYOP_ENABLE_METRICS: enableMetrics"),
        ({"flags": "-config missing.yaml"}, "missing.yaml"),
        ({"flags": "-batch-schedular=volcano"}, "No such option"),
    ],
)
def test_a_mistake_is_named(run, given, says):
    assert says in run(**given)
