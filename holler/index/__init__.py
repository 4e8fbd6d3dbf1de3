"""Look-up of stored points and cases."""
