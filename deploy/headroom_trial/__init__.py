"""The trial. `main` has its steps in order."""
