"""`influsub serve`: the threads and the HTTP around one `Labeller`, for one Label Studio project."""
