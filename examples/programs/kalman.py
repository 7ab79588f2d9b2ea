"""A Kalman step for a batch of tracks: predict with f and q, then correct with the readings z."""

state = state @ f.T
covariance = f @ covariance @ f.T + q
innovation = z - state @ h.T
gain = np.linalg.solve(h @ covariance @ h.T + r, h @ covariance).mT
state = state + (gain @ innovation[..., None])[..., 0]
covariance = covariance - gain @ h @ covariance
state, covariance
