"""One module for each method: a `Problem` in, an estimate out."""
