"""The parts of overload.py."""
