"""Covariances, differences, histograms and quantiles."""
