# Unpacks each of $PACKAGES in its own folder of /out, and lists their versions. With $MACHINE, which is what
# uname should answer, it adds the libraries that they need, but for those in $HAVE.
read_lists
names=$(existing $PACKAGES)
if [ -n "$MACHINE" ]; then
    [ -z "$names" ] || names=$(with_libraries $names | grep -vxFf <(printf '%s\n' $HAVE) || true)
    gcc -O2 -shared -fPIC -s "-DMACHINE=\"$MACHINE\"" -o /out/preload.so /lab/site/preload.c
fi
: > /out/versions
[ -n "$names" ] || exit 0
download $names
for file in /tmp/debs/*.deb; do dpkg-deb -W "$file"; done > /out/versions
cut -f 1 /out/versions | xargs -P "$(nproc)" -I @ sh -c 'dpkg -x /tmp/debs/@_*.deb /out/@'
