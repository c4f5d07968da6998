# Defines `apt_get`, which also knows Debian's backports and $DEBIAN_ARCH.
export DEBIAN_FRONTEND=noninteractive
read -r _ mirror suite _ < /lab/site/sources.list
printf "%s $mirror %s main\n" deb "$suite" deb "$suite-backports" deb-src "$suite-backports" > /tmp/sources.list
apt_get() { apt-get -q -o Dir::Etc::SourceList=/tmp/sources.list "$@"; }
dpkg --add-architecture "$DEBIAN_ARCH"
mkdir -p /tmp/lists/partial /tmp/archives/partial
apt_get update --error-on=any
cd /tmp
