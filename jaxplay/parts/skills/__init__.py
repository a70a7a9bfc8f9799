"""A bank of skill cards: lessons from failures, which are retrieved by similarity and shown to a solver."""
