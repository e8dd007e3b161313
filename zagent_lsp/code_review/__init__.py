"""`/review`: the model reviews a diff, and what it finds is shown at its lines."""
