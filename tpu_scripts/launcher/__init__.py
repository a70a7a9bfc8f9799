"""What the scripts do. It needs only gcloud and the standard library of Python 3.9, which macOS has."""
