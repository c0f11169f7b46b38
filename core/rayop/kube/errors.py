"""How a call to the API server fails."""


class ApiError(Exception):
    """A refusal or, with status 0, no answer at all."""

    def __init__(self, status: int, message: str, reason: str = "", causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status, self.message, self.reason = status, message, reason
        self.causes = causes
        """The `reason` of each of the Status's `details.causes`, such as `NamespaceTerminating`."""

    @property
    def uncertain(self) -> bool:
        """The write may have happened all the same."""
        return self.status == 0 or self.status >= 500


class NoCluster(Exception):
    """Neither a kubeconfig nor a service account says where the API server is."""
