"""What the model is told, and how the view is kept inside its window."""
