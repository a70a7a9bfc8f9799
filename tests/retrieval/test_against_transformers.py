import numpy as np
import pytest

from jaxplay.models import find_model
from jaxplay.retrieval import open_embedder

pytestmark = pytest.mark.slow

NAME = "intfloat/e5-small-v2"
TEXTS = ["Who wrote Hamlet?", "", "Zoë paid €3½ in 東京.", "A long passage about rivers and their deltas. " * 80]


@pytest.mark.parametrize(("kind", "prefix", "limit"), [("queries", "query: ", 256), ("passages", "passage: ", 512)])
def test_e5_gives_the_vectors_of_transformers(kind, prefix, limit):
    import torch
    from transformers import AutoModel, AutoTokenizer

    folder = str(find_model(NAME))
    batch = AutoTokenizer.from_pretrained(folder)(
        [prefix + text for text in TEXTS], max_length=limit, truncation=True, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        hidden = AutoModel.from_pretrained(folder)(**batch).last_hidden_state
    expected = torch.nn.functional.normalize((hidden * batch["attention_mask"][..., None]).sum(1))
    np.testing.assert_allclose(getattr(open_embedder(NAME), kind)(TEXTS), expected.numpy(), atol=1e-5)
