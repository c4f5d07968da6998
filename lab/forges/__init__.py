"""GitHub and GitLab: their clients, and pull requests as a change."""
