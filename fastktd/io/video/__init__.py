"""Video, through PyAV. It is streamed, so it has classes in place of `read` and `write`."""
