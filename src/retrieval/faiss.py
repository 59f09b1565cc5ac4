"""FAISS, set up to run beside torch."""

import os
import sys

import faiss

__all__ = ["faiss"]

if sys.platform == "darwin":  # There FAISS and torch each bring an OpenMP runtime, and two thread pools crash.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    faiss.omp_set_num_threads(1)
