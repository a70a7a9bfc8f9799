"""One reader for corpora, and for files of questions or tasks. Nothing here imports JAX."""

from jaxplay.data.corpus import Corpus
from jaxplay.data.indexed import open_corpus
from jaxplay.data.layouts import Example, read_examples
from jaxplay.data.records import Record, read_records
from jaxplay.data.scanning import reading
