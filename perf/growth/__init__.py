"""The cases of scaling.py: each does one kind of work, at whatever size it is given."""
