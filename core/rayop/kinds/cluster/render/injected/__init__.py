"""The containers that the operator adds to a Ray pod, and the token that they need."""
