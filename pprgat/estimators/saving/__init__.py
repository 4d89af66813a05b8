"""The saved model: its folder, its formats, and where its training data came from."""
