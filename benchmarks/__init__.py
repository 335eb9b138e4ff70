"""Timings and label curves. Run each as `python -m benchmarks.NAME`."""
