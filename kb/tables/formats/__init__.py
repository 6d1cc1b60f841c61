"""Opening each kind of file and frame as named columns of untyped cells."""
