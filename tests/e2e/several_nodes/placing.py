"""Says where a pod should run, and reads where it does."""

FIRST_NODE = "node"
"""It has the control plane and the operator, and is never disturbed."""


def prefer(template, node):
    """The pod goes to that node if it can, and else to the first, or to wherever it fits."""

    def term(name, weight):
        is_named = {"key": "kubernetes.io/hostname", "operator": "In", "values": [name]}
        return {"weight": weight, "preference": {"matchExpressions": [is_named]}}

    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [term(node, 100), term(FIRST_NODE, 10)]}
    return template | {"spec": template["spec"] | {"affinity": {"nodeAffinity": preferred}}}


def with_gpu(template):
    template["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = 1
    return template


def nodes_of(ns, node_type, selector=""):
    """The nodes of the heads or the workers, sorted. A pod that has none yet gives an empty name."""
    pods = ns.list("pods", ",".join(filter(None, [f"ray.io/node-type={node_type}", selector])))
    return sorted(pod["spec"].get("nodeName", "") for pod in pods)


def drain(ns, node):
    ns.kubectl("drain", node, "--delete-emptydir-data", "--timeout=240s")
