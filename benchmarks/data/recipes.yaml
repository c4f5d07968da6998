# Strangers' recipes, chosen before any was tried, by name, size and dependencies alone.
# Each easyconfig is one of EasyBuild 5.4.1 for 2023a or later: 12 of Python, and 13 whose toolchains have MPI or BLAS.
easybuild:
  - amdahl-0.4.1-gompi-2025b.eb
  - arpack-ng-3.9.1-foss-2025b.eb
  - climate-indices-2.0.1-foss-2023a.eb
  - FASTA-36.3.8i-GCC-12.3.0.eb
  - jupyter-resource-usage-1.1.1-GCCcore-13.3.0.eb
  - Kraken2-2.1.3-gompi-2023a.eb
  - libosmium-2.22.0-foss-2025a.eb
  - libspng-0.7.4-GCCcore-14.3.0.eb
  - Lua-5.4.7-GCCcore-13.3.0.eb
  - metakernel-0.30.4-GCC-12.3.0.eb
  - ml_dtypes-0.5.4-gfbf-2026.1.eb
  - noise-1.2.2-gfbf-2023a.eb
  - pydot-4.0.1-GCCcore-14.2.0.eb
  - pyEDFlib-0.1.42-foss-2025b.eb
  - PyOpenCL-2025.2.7-gfbf-2025b.eb
  - rjags-4-17-foss-2024a-R-4.4.2.eb
  - Shapely-2.0.6-gfbf-2024a.eb
  - Statistics-R-0.34-foss-2023a.eb
  - tslearn-0.6.4-foss-2024a.eb
  - webvtt-py-0.5.1-GCCcore-12.3.0.eb
# From the maths and science packages of Debian 13.
debian:
  - cimfomfa=21-361-2
  - cliquer=1.21-3
  - cubature=1.0.4+ds-2
  - iml=1.0.5-2
  - libccd=2.1-2
  - libcerf=2.4-2
  - libhomfly=1.02r6-1
  - liblbfgs=1.10-8
  - libquantum=1.1.1-8
  - libranlip=1.0-7
  - lrcalc=1.2-2.2
  - ministat=20150715-1
  - minpack=19961126+dfsg1-5
  - picosat=965-2
  - psignifit=2.5.6-8
  - quadrule=0~20121001-3
  - rply=1.1.4-1
  - rw=0.9+ds1-1
  - spline=1.2-6
  - wzip=1.1.7
