"""An exponential decay fitted to readings, with a confidence interval for each parameter."""

from scipy import optimize, stats


def decay(t, start, half_life, floor):
    return floor + start * 0.5 ** (t / half_life)


guess = [np.ptp(readings), np.ptp(times) / 4, readings.min()]
fitted, covariance = optimize.curve_fit(decay, times, readings, p0=guess)
spread = stats.t.ppf((1 + confidence) / 2, df=len(times) - len(fitted))
margins = spread * np.sqrt(np.diag(covariance))
fitted, margins
