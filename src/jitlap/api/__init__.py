"""One file per job. The command line is a thin layer over these functions."""
