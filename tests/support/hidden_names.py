class Without:
    """An object as it would be without the attribute at a dotted path. The object itself is left whole."""

    def __init__(self, subject, path):
        self.subject, self.path = subject, path

    def __getattr__(self, name):
        first, _, rest = self.path.partition(".")
        if name != first:
            return getattr(self.subject, name)
        if not rest:
            raise AttributeError(name)
        return Without(getattr(self.subject, name), rest)
