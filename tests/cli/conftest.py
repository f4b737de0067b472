from cli.terminal import create_cli_runner  # noqa: F401
