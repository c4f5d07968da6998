# Sets up the packages in /lab/debs, which have only been unpacked. They depend on each other in circles.
export DEBIAN_FRONTEND=noninteractive
mkdir -p /var/lib/dpkg
: >> /var/lib/dpkg/status
dpkg --install --force-depends /lab/debs/base-passwd.deb
dpkg --install --force-depends /lab/debs/*.deb
