"""What `NodeClassifier` and `NodeRegressor` share, with one class for each job. `NodeEstimator` joins them."""
