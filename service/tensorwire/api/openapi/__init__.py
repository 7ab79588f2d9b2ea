"""The OpenAPI specification, built from the op declarations in forms that generators handle."""
