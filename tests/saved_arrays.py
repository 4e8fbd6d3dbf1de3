from holler.data.stored import Exchange


def learned(agent):
    """The arrays that an agent would save."""
    agent._exchange(io := Exchange())
    return io.arrays
