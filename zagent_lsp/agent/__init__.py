"""The session and its turn loop. Tools, models and files come in through the ports."""
