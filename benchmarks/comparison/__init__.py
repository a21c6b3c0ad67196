"""The parts of `peers.py`. Each section has `TABLES` to print, and `jobs(options)` to fill them."""
