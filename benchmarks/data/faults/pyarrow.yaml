description: pyarrow 21.0.0 can't be imported on a Raspberry Pi 4 (apache/arrow#47229).
pip: ["pyarrow==21.0.0:target"]
targets: aarch64/cortex-a72
checks: {name: import, run: $PYTHON -c 'import pyarrow'}
