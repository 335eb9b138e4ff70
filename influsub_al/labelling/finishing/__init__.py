"""From learning to a finished set: when to check the model's labels, and which of them can be accepted."""
