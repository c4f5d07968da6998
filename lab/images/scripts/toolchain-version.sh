apt-cache "${as_if_empty[@]}" show "$(real_package)" 2> /dev/null | sed -n 's/^Version: //p' | head -1 > /out/version || true
