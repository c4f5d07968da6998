# Makes a Debian in $1 that has only Python and sudo, and runs the script $3 there as an ordinary user.
# $SUITE is its release, and the script $PREPARE changes it first, as root.
# The checkout $2 is at /vagrant. Start it in mount and PID namespaces of its own.
set -eu
root=$1
mmdebstrap --quiet --variant=apt --include=python3,sudo,mount,ca-certificates "$SUITE" "$root" "deb $MIRROR $SUITE main"
echo "$APT_SETTINGS" > "$root/etc/apt/apt.conf.d/site"
cp "$CERTIFICATES" "$root/etc/site.crt"
cp /etc/resolv.conf /etc/hosts "$root/etc/"
echo 'user ALL=(ALL) NOPASSWD: ALL' > "$root/etc/sudoers.d/user"
chroot "$root" useradd --create-home user
mkdir "$root/vagrant"
git -C "$2" ls-files -z | tar -C "$2" --null -T - -cf - | tar -C "$root/vagrant" -xf -

# Not chroot, under which the kernel refuses user namespaces.
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"
cd "$root"
pivot_root . mnt
umount -l /mnt
bash -euc "$PREPARE"
exec setpriv --reuid user --regid user --init-groups \
    env -C /home/user HOME=/home/user USER=user PIP_CERT=/etc/site.crt SSL_CERT_FILE=/etc/site.crt \
    bash -euc "$3"
