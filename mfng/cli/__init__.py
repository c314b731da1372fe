"""The mfng command. Each module adds its subcommands through `register`."""
