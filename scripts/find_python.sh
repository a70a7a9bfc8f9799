#!/bin/sh
# Prints the path of the newest Python, from 3.11 up, that runs and can make a virtual environment.
# With PYTHON set, only that one is tried. A pyenv shim may be on PATH and still not run, so each is really started.

candidates() {
    if [ -n "${PYTHON:-}" ]; then
        echo "$PYTHON"
        return
    fi
    for name in python3 python $(seq -f 'python3.%g' 11 20); do
        command -v "$name"
    done
    ls -d "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python 2>/dev/null
}

probe='
import ctypes, ensurepip, ssl, sys, sysconfig, venv
version = sys.version_info
if version >= (3, 11) and version.releaselevel == "final" and not sysconfig.get_config_var("Py_GIL_DISABLED"):
    print("%03d%03d %s" % (version.minor, version.micro, sys.executable))
'
newest=$(candidates | while IFS= read -r python; do "$python" -c "$probe" 2>/dev/null; done | sort | tail -n 1)
if [ -z "$newest" ]; then
    echo "jaxplay needs Python 3.11 or later with its venv module, and ${PYTHON:-what is installed} is not that." >&2
    echo "Try 'apt install python3.12-venv', 'brew install python' or 'pyenv install 3.12'." >&2
    exit 1
fi
echo "${newest#* }"
