from lab.system import process


def test_a_slow_reader_gets_all_of_a_long_input():
    done = process.run(["sh", "-c", "sleep 0.3; wc -c"], stdin=bytes(1 << 20), timeout=5)
    assert done.text == str(1 << 20)
