name: sleef-accuracy
description: SLEEF 3.9.0's vector functions against MPFR, with the bounds and domains that its manual gives.
extends: sleef

# The library alone, without the instruction sets that no check calls.
env:
  CMAKE_OPTIONS: >
    -DSLEEF_BUILD_TESTS=OFF -DSLEEF_BUILD_GNUABI_LIBS=OFF -DSLEEF_DISABLE_OPENMP=ON
    -DSLEEF_DISABLE_FMA4=ON -DSLEEF_DISABLE_AVX512F=ON

# In a name, [df]? stands for double and float at any width, and u10 or u35 is the bound: 1.0 or 3.5 ULP.
checks:
  - name: sse2
    env: {ISA: sse2}
    only: {arch: x86_64}
    ulp: &functions
      library: lib/libsleef.so
      samples: 5000
      functions:
        - Sleef_sin[df]?_u??$ISA
        - Sleef_cos[df]?_u10$ISA
        - Sleef_tan[df]?_u35$ISA
        - Sleef_asin[df]?_u10$ISA
        - Sleef_acos[df]?_u35$ISA
        - Sleef_atan[df]?_u10$ISA
        - Sleef_atan2[df]?_u35$ISA
        - Sleef_exp[df]?_u10$ISA
        - Sleef_exp2[df]?_u35$ISA
        - Sleef_expm1[df]?_u10$ISA
        - Sleef_log[df]?_u??$ISA
        - Sleef_log10[df]?_u10$ISA
        - Sleef_powf?_u10$ISA
        - Sleef_cbrt[df]?_u10$ISA
        - Sleef_sqrt[df]?_u05$ISA
        - Sleef_tanhd?_u10$ISA
        - Sleef_tanhf?_u35$ISA
        - Sleef_erfd?_u10$ISA
  - {name: avx2, env: {ISA: avx2}, only: {feature: avx2}, ulp: *functions}
  - {name: neon, env: {ISA: advsimd}, only: {target: aarch64/neoverse-n1}, ulp: *functions}
  - {name: sve, env: {ISA: sve}, only: {feature: sve}, ulp: *functions}

  # A glob for the instruction set takes every version of the function that the CPU can run.
  - name: sinh-cosh
    ulp:
      library: lib/libsleef.so
      functions: ["Sleef_sinh[df]?_u10[as]*", "Sleef_cosh[df]?_u10[as]*"]
      domain: [-88.5, 88.5] # beyond it, the manual allows infinity
      samples: 2000

  # Where SLEEF misses its own bounds. Each of these fails the run once SLEEF is fixed.
  - name: tanhf-near-zero
    ulp: {library: lib/libsleef.so, function: "Sleef_tanhf?_u10[as]*", domain: [5e-8, 1e-7], samples: 1000}
    xfail: {reason: "near 2^-24 it returns the float after x, which is a hair more than 1 ULP from tanh(x)"}
  - name: erff-subnormal
    ulp: {library: lib/libsleef.so, function: "Sleef_erff4_u10sse2", domain: [0, 1e-38], samples: 5000}
    only: {arch: x86_64}
    xfail: {reason: "without FMA, it is more than 1 ULP off on some subnormals"}
  - name: sign-of-zero
    ulp:
      library: lib/libsleef.so
      functions: ["Sleef_tand?_u10[as]*", "Sleef_log1p[df]?_u10[as]*"]
      domain: [-1e-44, 0]
      samples: 100
    xfail: {reason: the smallest negative subnormal gives +0}
