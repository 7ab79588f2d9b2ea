"""Running totals, differences, covariances, counts in bins, quantiles and interpolation."""
