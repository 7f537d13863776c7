from toolhub.ops.refused_commands import Command as Command
