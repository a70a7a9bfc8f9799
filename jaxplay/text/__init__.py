"""Text to tokens and back: tokenizers, chat templates and reply parsers. Nothing here imports JAX."""

from jaxplay.text.answers import normalize_answer
from jaxplay.text.calls import ToolCall, tool_calls
from jaxplay.text.conversation import Conversation
from jaxplay.text.reasoning import after_reasoning
from jaxplay.text.replies import (
    boxed_action,
    extract_program,
    first_boxed,
    last_box_span,
    last_boxed,
    last_python_block,
)
from jaxplay.text.tags import has_reasoning
from jaxplay.text.tokenizer import Tokenizer
from jaxplay.text.training import train_tokenizer
