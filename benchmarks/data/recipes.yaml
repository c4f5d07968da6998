# Strangers' recipes, chosen before any was tried, by name, size and dependencies alone.
# Each easyconfig is one of EasyBuild 5.4.1, and Debian has its first source.
easybuild:
  - BWA-0.7.19-GCCcore-14.3.0.eb
  - cliquer-1.21-GCCcore-13.2.0.eb
  - Compress-Raw-Zlib-2.213-GCCcore-13.3.0.eb
  - IML-1.0.5-gfbf-2024a.eb
  - Jansson-2.14-GCC-12.3.0.eb
  - Kalign-3.5.1-GCCcore-14.3.0.eb
  - libhomfly-1.02r6-GCCcore-13.2.0.eb
  - LibLZF-3.6-GCCcore-14.3.0.eb
  - libtommath-1.3.0-GCCcore-15.2.0.eb
  - Lighter-1.1.3-GCC-13.3.0.eb
  - planarity-3.0.2.0-GCC-13.2.0.eb
  - prodigal-2.6.3-GCCcore-14.3.0.eb
  - PyEphem-4.2-GCCcore-13.3.0.eb
  - QuickTree-2.5-GCC-13.2.0.eb
  - RECON-1.08-GCC-14.2.0.eb
  - seqtk-1.4-GCC-13.3.0.eb
  - siscone-3.0.5-GCCcore-11.3.0.eb
  - TRF-4.09.1-GCCcore-14.3.0.eb
  - utf8proc-2.11.3-GCCcore-15.2.0.eb
  - Zopfli-1.0.3-GCCcore-13.3.0.eb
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
