"""Azure Resource Manager: one lifecycle, and a module for each service."""
