"""Every module here defines one rule, or a few that share their code. `catalog` imports them all."""
