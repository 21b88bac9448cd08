"""The local cloud: an HTTP server on loopback that stands in for Azure."""
