"""Result files of other eval tools, recognised by their content."""
