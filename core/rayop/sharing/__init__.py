"""Lines, grants and turns, for plugins that share something out."""
