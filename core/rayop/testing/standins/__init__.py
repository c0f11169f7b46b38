"""What an offline cluster lacks, one module each. A stand-in acts once when it is called, on the API server alone."""

from rayop.testing.standins.garbage_collector import collect_garbage
from rayop.testing.standins.job_controller import run_jobs
from rayop.testing.standins.kubelet import remove_pods, set_pod, start_pods
from rayop.testing.standins.ray import Ray
from rayop.testing.standins.submitters import Submitters

__all__ = ["Ray", "Submitters", "collect_garbage", "remove_pods", "run_jobs", "set_pod", "start_pods"]
