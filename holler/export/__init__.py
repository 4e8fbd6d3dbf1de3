"""The C that is written for a controller or a policy: fixed code, and generated numbers."""
