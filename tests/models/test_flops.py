import jax

from jaxplay.models.transformer import is_matrix, parameter_name
from tests.tiny import tiny_model


def test_a_token_costs_two_operations_for_each_weight_that_it_multiplies():
    model = tiny_model()
    sizes = {parameter_name(path): x.size for path, x in jax.tree.leaves_with_path(model)}
    layers = sum(size for name, size in sizes.items() if name.startswith("layers") and is_matrix(name))
    assert model.config.flops(tokens=5, keys_seen=0, logits=2) == 2 * (5 * layers + 2 * sizes["lm_head.weight"])
    assert model.config.flops(tokens=0, keys_seen=1, logits=0) == 2 * 2 * (2 * 4 * 8)  # Two layers; scores and values.
