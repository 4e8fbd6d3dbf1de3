"""From a file's bytes to a table, with no guess about what it means."""
