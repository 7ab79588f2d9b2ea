"""Matrix products and factorisations."""
