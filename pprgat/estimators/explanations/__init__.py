"""Which nodes and features a prediction rests on."""
