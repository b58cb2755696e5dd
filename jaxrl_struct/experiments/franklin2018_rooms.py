def run(quick=False):
    """To be written."""
