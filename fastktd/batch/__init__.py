"""Planning, running and publishing many files."""
