# The built-in CPUs. A row `like` another starts from it and adds to its features.
# A row here lists every feature that it has. The probe checks that, so a wrong row can't pass unnoticed.
# `part` is Arm's implementer and part number, by which real hardware is recognised.
targets:
  # The x86 levels hold their level's instructions and no more: Haswell would hide a stray AES.
  - name: x86_64/v1
    arch: x86_64
    qemu: qemu64,-pni,-cx16,-lahf-lm
    march: x86-64
    features: [sse2]
  - name: x86_64/v2
    like: x86_64/v1
    qemu: qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt
    march: x86-64-v2
    features: [sse3, ssse3, sse4.1, sse4.2, popcnt, cx16]
  - name: x86_64/v3
    like: x86_64/v2
    qemu: qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+xsave,+avx,+avx2,+fma,+f16c,+bmi1,+bmi2,+abm,+movbe
    march: x86-64-v3
    features: [avx, avx2, fma, f16c, bmi1, bmi2, lzcnt, movbe]
  - name: x86_64/v4
    like: x86_64/v3
    qemu: null # QEMU has no AVX-512
    march: x86-64-v4
    features: [avx512f, avx512bw, avx512cd, avx512dq, avx512vl]
  # QEMU warns of the features that it can't give, unless they are turned off.
  - name: x86_64/sandybridge
    like: x86_64/v2
    qemu: SandyBridge,-x2apic,-tsc-deadline
    march: sandybridge
    features: [avx, aes, pclmul]

  - name: aarch64/cortex-a53
    arch: aarch64
    qemu: cortex-a53
    march: armv8-a+crc
    part: "0x41:0xd03"
    features: [neon, aes, sha2, crc]
  - name: aarch64/cortex-a72
    like: aarch64/cortex-a53
    qemu: cortex-a72
    part: "0x41:0xd08"
    aliases: [graviton1]
  - name: aarch64/neoverse-n1
    like: aarch64/cortex-a53
    qemu: neoverse-n1
    march: armv8.2-a+fp16+dotprod+rcpc+crypto
    part: "0x41:0xd0c"
    aliases: [graviton2, altra]
    features: [lse, fp16, rdm, dotprod, rcpc]
  - {name: aarch64/cortex-a55, like: aarch64/neoverse-n1, qemu: cortex-a55, part: "0x41:0xd05"}
  - {name: aarch64/cortex-a76, like: aarch64/neoverse-n1, qemu: cortex-a76, part: "0x41:0xd0b"}
  # pauth-impdef swaps pointer authentication's slow cipher for a quick one.
  # QEMU gives the longest vectors up to 512 bits unless the default length is set too.
  - name: aarch64/neoverse-v1
    like: aarch64/neoverse-n1
    qemu: neoverse-v1,pauth-impdef=on
    march: armv8.4-a+sve+fp16+i8mm+bf16+crypto
    part: "0x41:0xd40"
    aliases: [graviton3]
    sve_bits: 256
    features: [sha3, sm4, fp16fml, fcma, jscvt, pauth, sve, i8mm, bf16]
  - name: aarch64/neoverse-n2
    like: aarch64/neoverse-v1
    qemu: neoverse-n2,pauth-impdef=on
    march: armv9-a+fp16+i8mm+bf16+crypto
    part: "0x41:0xd49"
    aliases: [cobalt100]
    sve_bits: 128
    features: [sve2]
  - name: aarch64/cortex-a710
    like: aarch64/neoverse-n2
    qemu: cortex-a710,pauth-impdef=on
    part: "0x41:0xd47"
  # QEMU has no V2. The N2 has its instructions, and is given its identity.
  - name: aarch64/neoverse-v2
    like: aarch64/neoverse-n2
    qemu: neoverse-n2,pauth-impdef=on,midr=0x410fd4f0
    part: "0x41:0xd4f"
  # Their makers have chosen differently among the V2's options.
  - {name: aarch64/graviton4, like: aarch64/neoverse-v2, part: "0x41:0xd4f", without: [sm4]}
  - name: aarch64/grace
    like: aarch64/neoverse-v2
    qemu: neoverse-n2,pauth=off,midr=0x410fd4f0
    part: "0x41:0xd4f"
    without: [pauth]
  - name: aarch64/a64fx
    like: aarch64/cortex-a53
    qemu: a64fx
    march: armv8.2-a+sve+fp16+crypto
    part: "0x46:0x001"
    sve_bits: 512
    features: [lse, fp16, rdm, fcma, sve]

  # SME is off, or libraries would pick it over the SVE code under test.
  - name: aarch64/sve128
    like: aarch64/neoverse-n2
    qemu: max,sme=off,pauth-impdef=on,sve128=on,sve-default-vector-length=16
    features: [mops]
  - name: aarch64/sve256
    like: aarch64/sve128
    qemu: max,sme=off,pauth-impdef=on,sve256=on,sve-default-vector-length=32
    sve_bits: 256
  - name: aarch64/sve512
    like: aarch64/sve128
    qemu: max,sme=off,pauth-impdef=on,sve512=on,sve-default-vector-length=64
    sve_bits: 512
  - name: aarch64/sve1024
    like: aarch64/sve128
    qemu: max,sme=off,pauth-impdef=on,sve1024=on,sve-default-vector-length=128
    sve_bits: 1024
  - name: aarch64/sve2048
    like: aarch64/sve128
    qemu: max,sme=off,pauth-impdef=on,sve2048=on,sve-default-vector-length=256
    sve_bits: 2048

  # FA64 is optional, and would hide NEON in streaming mode. SVE's own length stays at 128 bits.
  - name: aarch64/sme128
    like: aarch64/sve128
    qemu: max,pauth-impdef=on,sve128=on,sme_fa64=off,sme128=on,sme-default-vector-length=16
    sme_bits: 128
    march: armv9-a+sme+fp16+i8mm+bf16+crypto
    features: [sme]
  - name: aarch64/sme256
    like: aarch64/sme128
    qemu: max,pauth-impdef=on,sve128=on,sme_fa64=off,sme256=on,sme-default-vector-length=32
    sme_bits: 256
  - name: aarch64/sme512
    like: aarch64/sme128
    qemu: max,pauth-impdef=on,sve128=on,sme_fa64=off,sme512=on,sme-default-vector-length=64
    sme_bits: 512
  - name: aarch64/sme1024
    like: aarch64/sme128
    qemu: max,pauth-impdef=on,sve128=on,sme_fa64=off,sme1024=on,sme-default-vector-length=128
    sme_bits: 1024
  - name: aarch64/sme2048
    like: aarch64/sme128
    qemu: max,pauth-impdef=on,sve128=on,sme_fa64=off,sme2048=on,sme-default-vector-length=256
    sme_bits: 2048
  # It has SME2, and SVE's instructions only in streaming mode. The real one lacks SM4 and MOPS.
  - name: aarch64/apple-m4
    like: aarch64/neoverse-n1
    qemu: max,pauth-impdef=on,sve=off,sme=on,sme_fa64=off,sme512=on,sme-default-vector-length=64,midr=0x610f0530
    march: armv8.6-a+fp16+crypto+sha3 # With +sme, GCC 14 would use SVE too.
    sme_bits: 512
    features: [sha3, sm4, fp16fml, fcma, jscvt, pauth, i8mm, bf16, sme, mops]

  - {name: ppc64le, arch: ppc64le, qemu: power9, march: power9, features: [altivec, vsx]}
  - {name: s390x, arch: s390x, qemu: max, march: z14, features: [vx, vxe]}
  - {name: riscv64, arch: riscv64, qemu: rv64, march: rv64gc}
  # Hardware may fill agnostic elements with ones. QEMU's default of keeping them would hide code that needs it.
  - name: riscv64/rvv128
    like: riscv64
    qemu: rv64,v=true,vlen=128,rvv_ta_all_1s=true,rvv_ma_all_1s=true
    rvv_bits: 128
    march: rv64gcv
    features: [rvv]
  - name: riscv64/rvv256
    like: riscv64/rvv128
    qemu: rv64,v=true,vlen=256,rvv_ta_all_1s=true,rvv_ma_all_1s=true
    rvv_bits: 256
  - name: riscv64/rvv512
    like: riscv64/rvv128
    qemu: rv64,v=true,vlen=512,rvv_ta_all_1s=true,rvv_ma_all_1s=true
    rvv_bits: 512
  - name: riscv64/rvv1024
    like: riscv64/rvv128
    qemu: rv64,v=true,vlen=1024,rvv_ta_all_1s=true,rvv_ma_all_1s=true
    rvv_bits: 1024
