from elasticmvs.io.files import checksum


def test_checksum(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"123456789")
    assert checksum(path) == "9:cbf43926"  # the check value of CRC-32
    path.write_bytes(bytes(3 << 20))
    zeros = checksum(path)
    path.write_bytes(b"\1" + bytes((3 << 20) - 1))
    assert checksum(path) != zeros
