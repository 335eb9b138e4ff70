"""The demo: a real Label Studio with our backend, on this machine only. Run it with `python -m demo`."""
