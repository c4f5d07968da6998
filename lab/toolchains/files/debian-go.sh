# Unpacks Debian's Go.
go=$(real_package)
unpack /tmp/go "$go" "${go%-go}-src"
cp -aL /tmp/go/usr/lib/go-*/. /out/root

# Where the image has Debian's Go for the target, the machine's tools work in that one's folder.
if [ "$DEBIAN_ARCH" != "$TARGET_DEBIAN_ARCH" ]; then
    tools=$(cd /tmp/go && echo usr/lib/go-*/pkg/tool/linux_*)
    mkdir -p "/out/layer/${tools%/*}"
    ln -s "$FOLDER/${tools#usr/lib/*/}" "/out/layer/$tools"
fi

# Go ships its library as source. This compiles the part that every test needs, once for all projects.
if [ "$DEBIAN_ARCH" = "$(dpkg --print-architecture)" ]; then
    cd "$(mktemp -d)"
    echo 'module warm' > go.mod
    echo 'package warm; import _ "testing"' > warm_test.go
    GOARCH=${TARGET_DEBIAN_ARCH/ppc64el/ppc64le} GOCACHE=/out/root/cache /out/root/bin/go test -exec true
fi
