"""The ``cmiml`` command. Each subcommand is a module with ``run(args)``, imported only when chosen."""
