"""Message framing between a parent and a worker process."""

import io
import subprocess

from rsfront.support.worker_protocol import build_command, encode_message, read_messages


def test_truncated_last_message_is_ignored():
    first, second = encode_message(("result", b"\n\0")), encode_message("second")
    assert list(read_messages(io.BytesIO(first + second))) == [("result", b"\n\0"), "second"]
    for length in range(len(second)):
        assert list(read_messages(io.BytesIO(first + second[:length]))) == [("result", b"\n\0")]


def test_worker_output_does_not_reach_the_reply_stream(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "scaling_worker.py").write_text(
        "import os\n"
        "from rsfront.support.worker_protocol import write_message\n"
        "def scale_requests(requests, replies, factor):\n"
        "    os.write(1, b'noise' + os.read(0, 100))\n"
        "    write_message(replies, [factor * request for request in requests])\n"
    )
    from scaling_worker import scale_requests

    requests = b"".join(map(encode_message, [(scale_requests, 10), 1, 2]))
    process = subprocess.run(build_command("test"), input=requests, capture_output=True, check=True)
    assert (list(read_messages(io.BytesIO(process.stdout))), process.stderr) == ([[10, 20]], b"noise")


def test_worker_exits_quietly_without_an_entry_point():
    process = subprocess.run(build_command("test"), input=b"", capture_output=True, check=True)
    assert process.stdout + process.stderr == b""
