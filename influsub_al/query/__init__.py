"""Which unlabelled rows to ask about: `choose_batch`, and the same as a modAL strategy."""
