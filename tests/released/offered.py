"""The flags, config keys and variables that release b8b25b5 documented. Users' manifests and config files hold them."""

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
