"""The part `sweep`: ordinary NumPy calls, on shapes and dtypes that are drawn from a seed."""
