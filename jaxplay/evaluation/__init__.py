"""Scores a model on held-out suites, alone or inside a run. docs/evaluation.md describes it."""
