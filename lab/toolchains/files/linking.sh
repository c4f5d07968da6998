# Adds $link_options to a command that links, with $LIBRARY_PATH, which a cross compiler would ignore.
links=
for word; do
    case $word in
    @UNLINKED@ | @QUESTIONS@ | *-header | @HEADERS@) return ;;
    [!-]* | -) links=1 ;;
    esac
done
[[ $links ]] || return 0
IFS=: read -ra folders <<< "$LIBRARY_PATH"
for folder in "${folders[@]}"; do set -- "$@" "-L${folder:-.}"; done
set -- "$@" "${link_options[@]}"
