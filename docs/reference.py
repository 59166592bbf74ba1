"""Print the command reference, docs/cli.md, from the commands' own help."""

import click

from tdoffline.cli.main import COMMANDS, cli

OPENING = """\
# Commands

`make docs` writes this page from `tdoffline COMMAND --help`. [Results](results.md) explains the
fields of `--json`, and [Pipelines](pipelines.md) the exit statuses.

## Shell completion

| Shell | Add to | This line |
|---|---|---|
| Bash | `~/.bashrc` | `eval "$(_TDOFFLINE_COMPLETE=bash_source tdoffline)"` |
| Zsh | `~/.zshrc` | `eval "$(_TDOFFLINE_COMPLETE=zsh_source tdoffline)"` |
| Fish | `~/.config/fish/config.fish` | `_TDOFFLINE_COMPLETE=fish_source tdoffline \\| source` |"""

print(OPENING)
root = click.Context(cli, info_name="tdoffline", terminal_width=100, max_content_width=100)
for name in COMMANDS:
    command = cli.get_command(root, name)
    print(f"\n## {name}\n\n```text\n{command.get_help(click.Context(command, root, name))}\n```")
