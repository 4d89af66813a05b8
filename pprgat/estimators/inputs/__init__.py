"""What Python users pass to an estimator, checked and joined by id."""
