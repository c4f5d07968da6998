# Unpacks the target's own compiler drivers, which alone know what -march=native means to them.
# Without them only that option fails, so a mirror that lacks the architecture is no error.
folder=/opt/lab/drivers
read_lists || [ -n "$OPTIONAL" ]
names=()
for compiler in $COMPILERS; do
    case $compiler in
    gcc-*) names+=($(existing "$compiler" "$compiler-${TRIPLET/_/-}")) ;;
    *) names+=($(with_libraries $(existing "$compiler") | grep -vxE 'libc6|libgcc-s1|libstdc\+\+6|libclang1-.*' || true)) ;;
    esac
done
[ ${#names[@]} != 0 ] || exit 0
download "${names[@]}"
mkdir -p "$folder"
for file in /tmp/debs/*.deb; do dpkg -x "$file" "$folder"; done
rm -rf "$folder"/usr/{share,libexec,lib/gcc}
