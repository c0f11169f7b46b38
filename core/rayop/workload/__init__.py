"""The one lifecycle of a RayJob's attempt and of a standalone cluster. It imports no kind."""
