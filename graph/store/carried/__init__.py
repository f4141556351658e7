"""What is stored of the files of runs with `files: carried`."""
