"""The presets. `jaxplay configs` lists them."""
