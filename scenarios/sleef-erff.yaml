name: sleef-erff
description: On CPUs without FMA, SLEEF's erff misses its bound of 1 ULP on tiny inputs. The patch fixes it.
extends: sleef-accuracy

change:
  patches: {sleef: [sleef-erff/scale-tiny-inputs.patch]}
# v1 and v2 have no FMA.
targets: [x86_64/v1, x86_64/v2, x86_64/v3, aarch64/neoverse-n1, aarch64/sve256, aarch64/sve2048]

checks:
  # SLEEF picks the code behind this name by the CPU that it finds.
  - name: tiny
    ulp: {library: lib/libsleef.so, function: Sleef_erff4_u10, domain: [0, 1e-37]}
  - name: larger
    ulp: {library: lib/libsleef.so, function: Sleef_erff4_u10, domain: [1e-30, inf]}
  - name: sve
    ulp: {library: lib/libsleef.so, function: Sleef_erffx_u10sve}
    only: {feature: sve}
