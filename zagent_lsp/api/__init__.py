"""The values that cross from a session to a front end: events, transcript items and results."""
