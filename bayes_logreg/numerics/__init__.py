"""Arrays in, arrays out: the speed, kept out of the files that students read."""
