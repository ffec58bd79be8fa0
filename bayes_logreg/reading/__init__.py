"""A file or a frame in, columns of numbers or levels out."""
