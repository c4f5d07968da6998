# Writes the source package in /lab/in/package as a tar file, with its patches not applied.
dpkg-source --no-copy --skip-patches --extract /lab/in/package/package.dsc tree > /dev/null
# Files that were made just now get a fixed time, so that the same package always gives the same bytes.
last=$(dpkg-parsechangelog --file tree/debian/changelog --show-field Timestamp)
tar --create --sort=name --owner=0 --group=0 --numeric-owner --clamp-mtime --mtime="@$last" tree
