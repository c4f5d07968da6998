description: Debian's x264 and dav1d give the same bytes with their assembly as without.
targets: [aarch64/neoverse-n1]
build_mode: hybrid
packages: [x264, dav1d, aom-tools, python3]
build: |
  python3 - > in.y4m <<'END'
  import random, sys
  random.seed(1)
  out = sys.stdout.buffer
  out.write(b"YUV4MPEG2 W176 H144 F25:1 Ip C420jpeg\n")
  for t in range(12):
      pixels = (((x + 2 * t) * (y + t) // 16 + random.randrange(12)) % 256 for y in range(216) for x in range(176))
      out.write(b"FRAME\n" + bytes(pixels))
  END
  x264 --threads 1 --no-asm --cpu-independent --preset slow -o plain.264 in.y4m
  aomenc --cpu-used=6 --passes=1 --ivf -o in.ivf in.y4m
  dav1d --cpumask 0 -i in.ivf --muxer md5 -o plain.md5
checks:
  - {name: x264, run: x264 --threads 1 --cpu-independent --preset slow -o out.264 in.y4m && cmp out.264 plain.264}
  - {name: dav1d, run: dav1d -i in.ivf --muxer md5 -o out.md5 && cmp out.md5 plain.md5}
