"""`influsub label`: a Label Studio and the backend on this machine, with a project made from a file."""
