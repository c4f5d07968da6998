"""One file for each thing to search over."""

from lab.bisect.search import Search
from lab.bisect.searches.commits import Commits
from lab.bisect.searches.files import Files
from lab.bisect.searches.flags import Flags
from lab.bisect.searches.hunks import Hunks
from lab.bisect.searches.versions import Versions

# With no `--over`, the first that fits the run is chosen.
SEARCHES: dict[str, type[Search]] = {
    search.key: search for search in (Commits, Hunks, Versions, Files, Flags)
}
