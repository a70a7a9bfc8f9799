"""The hardware: meshes, kernels, TPU slices, and the hosts of a pod."""
