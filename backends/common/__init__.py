"""The training rules that both backends share: early stopping, penalties, metrics and weights as arrays."""
