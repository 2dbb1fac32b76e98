"""The parts of fleet.py, and the small MQTT client that plays its devices."""
