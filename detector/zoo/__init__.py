"""Published detectors by name, and their checked downloads."""
