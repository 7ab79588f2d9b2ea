"""The price of a European call by Monte Carlo, with its standard error. The seed fixes both."""

rng = np.random.default_rng(seed)
shocks = vol * np.sqrt(years) * rng.standard_normal(pairs)
# Each path has a mirror image, which takes out much of the noise.
final = spot * np.exp((rate - vol**2 / 2) * years + np.stack([shocks, -shocks]))
payoffs = np.exp(-rate * years) * np.maximum(final - strike, 0).mean(axis=0)

price, error = payoffs.mean(), payoffs.std(ddof=1) / np.sqrt(pairs)
