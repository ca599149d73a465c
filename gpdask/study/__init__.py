"""Studies: settings, splits, the task graph, results and saved models."""
