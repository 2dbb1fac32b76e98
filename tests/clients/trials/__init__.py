"""The long trials of the real process: kills, and the soak. `tests/trial` runs them.

`traffic` keeps real clients publishing and consuming, and they note all that they send and hear
in a `history`. The `audit` knows nothing of them or of the broker, and judges that history alone.
"""
