"""Put reports on pull requests: comments, attachments and the bot."""
