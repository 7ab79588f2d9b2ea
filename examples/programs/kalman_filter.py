"""A Kalman filter over a long series of readings, one step after another."""


def track(readings, state, covariance, f, q, h, r):
    states = np.empty((len(readings), len(state)))
    for step, reading in enumerate(readings):
        state = f @ state
        covariance = f @ covariance @ f.T + q
        gain = covariance @ h.T @ np.linalg.inv(h @ covariance @ h.T + r)
        state = state + gain @ (reading - h @ state)
        covariance = covariance - gain @ h @ covariance
        states[step] = state
    return states, covariance


# A slow wave with a fast ripple stands in for a sensor. Send `readings` as an input in its place.
time = np.arange(steps)
readings = (50 * np.sin(time / 500) + np.sin(2.4 * time))[:, None]

states, covariance = track(readings, state, covariance, f, q, h, r)
states = states[every - 1 :: every]
states, covariance
