# Has the CTest projects in this view read hook.cmake, and lengthens their default time limit, once.
find /build /src -type f \( -name CTestTestfile.cmake -o -name DartConfiguration.tcl \) -print0 |
    xargs -0r grep -LZ /lab/in/ctest |
    xargs -0r sed -i -e '1i include(/lab/in/ctest/hook.cmake)' -e "s/^TimeOut: *[0-9]\+/&${LAB_SLOWDOWN#1}/"
