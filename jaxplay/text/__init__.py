"""Text to tokens and back: tokenizers, chat templates and reply parsers. Nothing here imports JAX."""

from jaxplay.text.calls import ToolCall, tool_calls
from jaxplay.text.conversation import Conversation
from jaxplay.text.reasoning import after_reasoning
from jaxplay.text.replies import boxed_action, extract_program, first_boxed, last_boxed
from jaxplay.text.tokenizer import Tokenizer
from jaxplay.text.training import train_tokenizer

__all__ = [
    "Conversation",
    "Tokenizer",
    "ToolCall",
    "after_reasoning",
    "boxed_action",
    "extract_program",
    "first_boxed",
    "last_boxed",
    "tool_calls",
    "train_tokenizer",
]
