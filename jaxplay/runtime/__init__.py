"""What a method runs on: a run, with its weight store, its sampler pool and its dispatcher."""
