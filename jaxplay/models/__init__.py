"""One transformer for every family, and its Hugging Face checkpoints."""

from jaxplay.models.config import ModelConfig
from jaxplay.models.huggingface import find_model, load_model, read_config, save_model
from jaxplay.models.transformer import Transformer, initialize
