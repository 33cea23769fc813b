"""Arguments and exit codes. Each command is a module with `configure(parser)` and `run(args)`."""
