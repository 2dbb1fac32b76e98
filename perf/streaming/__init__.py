"""The parts of streams.py, and the two small clients that they read with."""
