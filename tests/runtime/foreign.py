"""A stand-in for an array library that the runtime does not know."""


class Foreign:
    """An array of some other library, which offers DLPack and nothing else."""

    def __init__(self, inner):
        self.inner, self.streams = inner, []

    def __dlpack_device__(self):
        return self.inner.__dlpack_device__()

    def __dlpack__(self, **keywords):
        self.streams.append(keywords.get("stream"))
        return self.inner.__dlpack__(**keywords)
