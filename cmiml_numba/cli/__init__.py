"""The ``cmiml`` command. A subcommand's module is imported only when it is chosen."""
