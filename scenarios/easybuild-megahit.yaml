name: easybuild-megahit
description: MEGAHIT uses x86's flags and instructions on every CPU. The easyconfig's patch fixes it.

recipe:
  easybuild: MEGAHIT-1.2.9-GCCcore-14.3.0.eb
  # Base is the released easyconfig without this patch.
  without: MEGAHIT-1.2.9_support-non-x86_64-architectures.patch

targets: [x86_64, aarch64/neoverse-n1]
reruns: 1
