from tests.forges.conftest import forge, github, gitlab

__all__ = ["forge", "github", "gitlab"]
