"""What release b8b25b5 offered. Add to these lists after a release; never take from them."""

NAMES = {
    "rayop": """
        HOOK_API Child ChildEdit Decision Declaration Ending Ensure Intent Keep Kind Object PatchStatus Pod PodEdit
        PodSet Quantity Release Replace Reply Resources Settings Verdict View Wait Workload condition dig digest
        dns_label epoch hookimpl timestamp
    """,
    "rayop.testing": "Conformance Harness group manifest ray_cluster ray_cron_job ray_job template",
}

MEMBERS = {
    "Child": "role name labels annotations",
    "ChildEdit": "labels annotations strip controlled",
    "Decision": "intents verdict reason queue limits warnings request recheck_after",
    "Declaration": "name api role settings owns reads patches_status scheduler_name labels components local",
    "Ending": "how pods remaining cluster_stays over",
    "Ensure": "obj",
    "Keep": "obj",
    "Kind": "api_version name plural namespaced labels fields events group resource path selectors selects",
    "PatchStatus": "obj status",
    "Pod": """
        name uid labels annotations created owner scheduler address phase ready terminating placed gates reason
        message restarts exit sidecar_exit group finished dead of
    """,
    "PodEdit": "labels annotations scheduler_name priority_class node_selector tolerations gates",
    "PodSet": "name role count minimum template requests hosts declared reserved",
    "Quantity": "milli binary parse",
    "Release": "obj note",
    "Replace": "obj",
    "Reply": "request value error",
    "Resources": "over as_json",
    "Settings": "model_config",
    "Verdict": "PROCEED HOLD REJECT EVICT",
    "View": """
        now last_error reply submitter_suspended knows get all labelled owned name_for events pods troubled_pods
    """,
    "Wait": "message advice details hopeless",
    "Workload": """
        kind namespace name uid labels annotations pod_sets attempt ready suspended autoscaling priority_class
        keeps_cluster members requests wants_gang
    """,
    "Conformance": """
        settings labels objects holds held_elsewhere schedule evict
        test_it_holds_its_share_while_pods_live_and_nothing_after
    """,
    "Harness": "now add patch delete finish refuse withhold advance all one pods state message events settle",
}

PARAMETERS = {
    "hook declare": "",
    "hook on_submission": "workload view settings",
    "hook add_metadata_to_pod": "workload pod_set view settings",
    "hook add_metadata_to_child": "workload child view settings",
    "hook on_terminal": "workload ending view settings",
    "hook explain_wait": "workload view settings detailed",
    "hook call_scheduler": "request settings",
    "Child": "* role name labels= annotations=",
    "ChildEdit": "* labels= annotations= strip= controlled=",
    "Decision": "* intents= verdict= reason= queue= limits= warnings= request= recheck_after=",
    "Declaration": """
        * name api role= settings= owns= reads= patches_status= scheduler_name= labels= components= local=
    """,
    "Ending": "* how pods= remaining= cluster_stays=",
    "Ensure": "obj",
    "Keep": "obj",
    "Kind": "api_version name plural namespaced= labels= fields=",
    "Kind.events": "fields",
    "Kind.path": "namespace= name=",
    "Kind.selectors": "",
    "Kind.selects": "obj",
    "PatchStatus": "obj status",
    "Pod.of": "obj",
    "PodEdit": "* labels= annotations= scheduler_name= priority_class= node_selector= tolerations= gates=",
    "PodSet": "* name role count minimum template requests hosts= declared=",
    "Quantity": "milli= binary=",
    "Quantity.parse": "value",
    "Release": "obj note=",
    "Replace": "obj",
    "Reply": "* request value= error=",
    "Resources": "amounts=",
    "Resources.over": "limit",
    "Resources.as_json": "",
    "View": "* now last_error= reply= submitter_suspended=",
    "View.knows": "kind",
    "View.get": "kind name",
    "View.all": "kind",
    "View.labelled": "kind key value",
    "View.owned": "kind controlled=",
    "View.name_for": "kind wanted",
    "View.events": "uid",
    "View.pods": "",
    "View.troubled_pods": "",
    "Wait": "* message advice= details= hopeless=",
    "Workload": """
        * kind namespace name uid labels annotations pod_sets attempt= ready= suspended= autoscaling= priority_class=
        keeps_cluster=
    """,
    "condition": "obj name status=",
    "dig": "obj path default=",
    "digest": "value length=",
    "dns_label": "text limit=",
    "epoch": "text",
    "timestamp": "seconds",
    "Conformance.holds": "obj",
    "Conformance.held_elsewhere": "",
    "Conformance.schedule": "harness",
    "Conformance.evict": "harness",
    "Conformance.test_it_holds_its_share_while_pods_live_and_nothing_after": "workload ending",
    "Harness": "*plugins settings= config= scheduler= strict=",
    "Harness.add": "*objects",
    "Harness.patch": "obj changes",
    "Harness.delete": "obj",
    "Harness.finish": "status= job=",
    "Harness.refuse": "pod message reason=",
    "Harness.withhold": "kind why",
    "Harness.advance": "seconds",
    "Harness.all": "kind",
    "Harness.one": "kind name=",
    "Harness.pods": "pod_set=",
    "Harness.state": "name=",
    "Harness.message": "name=",
    "Harness.events": "reason=",
    "Harness.settle": "",
    "group": "name= replicas= **spec",
    "manifest": "kind name * labels= annotations= **fields",
    "ray_cluster": "name= * groups= head= labels= annotations= **spec",
    "ray_cron_job": "name= schedule= **job",
    "ray_job": "name= * mode= groups= head= labels= annotations= **spec",
    "template": "cpu= memory= gpus= * labels= annotations= **spec",
}

FLAGS = {
    "rayop": "--version --install-completion --show-completion",
    "rayop run": """
        --config --kubeconfig --context --batch-scheduler --also-enabled --admission --enable-batch-scheduler
        --watch-namespace --enable-leader-election --leader-election-namespace --leader-election-id
        --reconcile-concurrency --qps --burst --use-kubernetes-proxy --feature-gates --metrics-addr
        --health-probe-bind-address --enable-metrics --log-level --log-file-path --log-stdout-encoder
        --log-file-encoder
    """,
    "rayop plan": "--filename -f --namespace -n --config --batch-scheduler --admission --output -o",
    "rayop explain": "--namespace -n --all-namespaces -A --watch -w --output -o --config --kubeconfig --context",
    "rayop doctor": "--namespace -n --config --batch-scheduler --admission --output -o --kubeconfig --context",
    "rayop plugins": "--config --batch-scheduler --admission --output -o",
    "rayop manifests": """
        --config --batch-scheduler --also-enabled --admission --watch-namespace --namespace -n --image --replicas
        --crds --no-crds --cluster-role --no-cluster-role
    """,
    "rayop new-plugin": "",
    "rayop local": "",
    "rayop local run": "--config --batch-scheduler --variant --capacity --logs --timeout",
    "rayop local up": "--config --batch-scheduler --variant --capacity --logs",
}

CONFIG = {
    "keys": """
        apiVersion kind batchScheduler enableBatchScheduler alsoEnabled admission plugins hookDeadlineSeconds
        watchNamespace enableLeaderElection leaderElectionNamespace leaderElectionId reconcileConcurrency qps burst
        useKubernetesProxy metricsAddr probeAddr enableMetrics logLevel logFile logStdoutEncoder logFileEncoder
        featureGates headSidecarContainers workerSidecarContainers defaultContainerEnvs defaultPodLabels
        defaultPodAnnotations clusterDomain initContainerInjection probesInjection redisCleanup randomPodDelete
        headClusterIpService loginShell deterministicHeadPodName deleteFinishedRayJobs deleteRayJobAfterJobFinishes
        statusCheckTimeoutSeconds submitterGraceSeconds
    """,
    "variables": """
        ENABLE_INIT_CONTAINER_INJECTION ENABLE_PROBES_INJECTION ENABLE_GCS_FT_REDIS_CLEANUP ENABLE_RANDOM_POD_DELETE
        ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE ENABLE_LOGIN_SHELL ENABLE_DETERMINISTIC_HEAD_POD_NAME
        DELETE_RAYJOB_CR_AFTER_JOB_FINISHES RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS
        RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS CLUSTER_DOMAIN RAYOP_BATCH_SCHEDULER
        RAYOP_ENABLE_BATCH_SCHEDULER RAYOP_ADMISSION RAYOP_HOOK_DEADLINE_SECONDS RAYOP_ENABLE_LEADER_ELECTION
        RAYOP_LEADER_ELECTION_NAMESPACE RAYOP_LEADER_ELECTION_ID RAYOP_RECONCILE_CONCURRENCY RAYOP_QPS RAYOP_BURST
        RAYOP_USE_KUBERNETES_PROXY RAYOP_METRICS_ADDR RAYOP_PROBE_ADDR RAYOP_ENABLE_METRICS RAYOP_LOG_LEVEL
        RAYOP_LOG_FILE RAYOP_LOG_STDOUT_ENCODER RAYOP_LOG_FILE_ENCODER RAYOP_CLUSTER_DOMAIN
        RAYOP_INIT_CONTAINER_INJECTION RAYOP_PROBES_INJECTION RAYOP_REDIS_CLEANUP RAYOP_RANDOM_POD_DELETE
        RAYOP_HEAD_CLUSTER_IP_SERVICE RAYOP_LOGIN_SHELL RAYOP_DETERMINISTIC_HEAD_POD_NAME
        RAYOP_DELETE_FINISHED_RAY_JOBS RAYOP_DELETE_RAY_JOB_AFTER_JOB_FINISHES RAYOP_STATUS_CHECK_TIMEOUT_SECONDS
        RAYOP_SUBMITTER_GRACE_SECONDS RAYOP_ALSO_ENABLED RAYOP_WATCH_NAMESPACE RAYOP_FEATURE_GATES
    """,
}
