name: easybuild-muscle
description: MUSCLE takes aarch64 for a 32-bit CPU. The easyconfig's patch fixes it.

recipe:
  easybuild: MUSCLE-5.1.0-GCCcore-13.3.0.eb
  # Base is the released easyconfig without this patch.
  without: MUSCLE-5.1.0-add_Aarch64_support.patch

targets: [x86_64, aarch64/neoverse-n1]
reruns: 1
