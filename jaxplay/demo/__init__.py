"""The offline demos: each method itself, on a generated world, with a warm-started tiny model in every role."""
