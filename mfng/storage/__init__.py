"""What is written to disk: run folders, checkpoints and exports."""
