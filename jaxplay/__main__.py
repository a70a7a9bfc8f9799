"""`python -m jaxplay` is the `jaxplay` command."""

import sys

from jaxplay.cli import main

sys.exit(main())
