import click
from click.shell_completion import shell_complete

from kb.cli import cli


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that completes commands, options and stored names.

    \b
    bash  add to ~/.bashrc:  eval "$(kb completion bash)"
    zsh   add to ~/.zshrc:   eval "$(kb completion zsh)"
    fish  run once:          kb completion fish > ~/.config/fish/completions/kb.fish
    """
    shell_complete(cli, {}, "kb", "_KB_COMPLETE", f"{shell}_source")
