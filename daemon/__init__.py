"""What runs on an instance. `service` puts the daemon's parts together; start reading there."""
