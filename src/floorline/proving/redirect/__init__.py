"""Put on PYTHONPATH in a rehearsal, so that every Python started there loads sitecustomize."""
