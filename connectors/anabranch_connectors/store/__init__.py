"""Where results are kept: Redis's keys, the files of the data folder, and what is written to each."""
