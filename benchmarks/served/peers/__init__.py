"""What runs inside the other servers. Each file is loaded by its own server alone."""
