"""Rows and labels in any container: checks, copies, and one chunked pass over them."""
