name: easybuild-bowtie2
description: Bowtie 2 is written with SSE intrinsics. On aarch64, the easyconfig adds SIMDe to translate them.

recipe:
  easybuild: Bowtie2-2.5.4-GCC-14.3.0.eb
  # Base is the released easyconfig without this dependency.
  without: simde

targets: [x86_64, aarch64/neoverse-n1]
reruns: 1
