"""Running totals, counts in bins, quantiles and interpolation."""
