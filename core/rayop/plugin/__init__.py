"""The hooks, what they are given and what they answer, and how plugins are found."""
