"""The bot: comments in, test reports out."""
