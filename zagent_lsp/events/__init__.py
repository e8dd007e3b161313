"""Live reports of what a session does. The bus only reports: nothing that listens can change a decision."""
