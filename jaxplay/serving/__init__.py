"""An OpenAI-compatible endpoint over this host's engines. docs/serving.md describes it."""

from jaxplay.serving.server import ServerOptions, serve
