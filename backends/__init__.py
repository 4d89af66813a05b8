"""The attention layers: ``backends.torch`` and ``backends.tf``. Importing this package loads neither."""
