"""Ridge regression of y on the columns of x, with an intercept that is not penalised."""

x_mean, y_mean = x.mean(axis=0), y.mean()
centred = x - x_mean
weights = np.linalg.solve(centred.T @ centred + alpha * np.eye(x.shape[1]), centred.T @ y)
intercept = y_mean - x_mean @ weights
weights, intercept
