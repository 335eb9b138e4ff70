"""Active learning and subsampling by influence on validation loss."""

__version__ = "0.1.0"
