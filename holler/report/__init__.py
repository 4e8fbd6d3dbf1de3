"""Every figure and page, in one style."""
