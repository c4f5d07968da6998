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
  - libtommath-1.3.0-GCCcore-15.2.0.eb
  - Lighter-1.1.3-GCC-13.3.0.eb
  - lrcalc-2.1-GCCcore-13.2.0.eb
  - prodigal-2.6.3-GCCcore-14.3.0.eb
  - PyEphem-4.2-GCCcore-13.3.0.eb
  - qrupdate-1.1.2-gfbf-2026.1.eb
  - QuickTree-2.5-GCC-13.2.0.eb
  - RECON-1.08-GCC-14.2.0.eb
  - seqtk-1.4-GCC-13.3.0.eb
  - TRF-4.09.1-GCCcore-14.3.0.eb
  - utf8proc-2.11.3-GCCcore-15.2.0.eb
  - wtdbg2-2.5-GCCcore-11.3.0.eb
  - Zopfli-1.0.3-GCCcore-13.3.0.eb
# From the maths and science packages of Debian 13.
debian:
  - admesh=0.98.5-1
  - cliquer=1.21-3
  - cminpack=1.3.6-5
  - cqrlib=1.1.4-3
  - cubature=1.0.4+ds-2
  - cvector=1.0.4.1-2
  - flintqs=1:1.0-4
  - fpzip=1.3.0-5
  - libccd=2.1-2
  - libcerf=2.4-2
  - liblbfgs=1.10-8
  - liblinear=2.3.0+dfsg-5
  - libquantum=1.1.1-8
  - lrcalc=1.2-2.2
  - ministat=20150715-1
  - minpack=19961126+dfsg1-5
  - picosat=965-2
  - ratpoints=1:2.1.3-2
  - rw=0.9+ds1-1
  - spline=1.2-6
