# Installs the requirements in /lab/site/host.txt for the build machine, and those in target.txt for $PYTHON.
export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
python=$(basename "$(readlink -f "$(command -v python3)")")
python3 --version
if [ -s /lab/site/host.txt ]; then
    # Debian's own copies can't be uninstalled by pip, and /usr/local comes before them.
    python3 -m pip install --progress-bar off --ignore-installed -r /lab/site/host.txt
fi
[ -s /lab/site/target.txt ] || exit 0

packages=/opt/lab/python/lib/$python/site-packages
if [ -n "$FOREIGN" ]; then
    # Wheels are only unpacked, and compiled by the machine's Python: under QEMU that takes minutes.
    glibc=$(getconf GNU_LIBC_VERSION)
    pip=(/lab/site/foreign-pip.py "$LAB_ARCH" install --only-binary :all: --platform "manylinux2014_$LAB_ARCH")
    for minor in $(seq "${glibc##*.}" -1 17); do pip+=(--platform "manylinux_2_${minor}_$LAB_ARCH"); done
else
    python3 -m venv --without-pip ${WITH_DEBIANS:+--system-site-packages} /opt/lab/python
    pip=(-m pip install)
fi
options=(--progress-bar off --no-compile --target "$packages" -r /lab/site/target.txt)
# Debian's plug-ins use pytest's private names, so they get Debian's version of it, if the requirements allow.
if [ -n "$WITH_DEBIANS" ] && dpkg-query -Wf 'pytest==${source:Upstream-Version}' python3-pytest > /tmp/same.txt 2> /dev/null; then
    python3 "${pip[@]}" "${options[@]}" --dry-run -qqq -c /tmp/same.txt && options+=(-c /tmp/same.txt)
fi
if ! python3 "${pip[@]}" "${options[@]}"; then
    [ -n "$FOREIGN" ]
    # Only the target's own Python configures an extension for the target.
    echo 'Building from sdists.'
    env $TARGET_COMPILERS python3 -m pip --python /opt/lab/python/bin/python3 install --prefer-binary "${options[@]}"
fi
# Pytest compiles tests in its own way. Packages also ship files that are not meant to compile.
python3 -m compileall -qq -j 0 -x '/tests?/' "$packages" || true
