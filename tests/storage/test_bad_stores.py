"""What a user is told of a store that can't be used."""

import os
import subprocess
import sys

import pytest

from fyke_core.errors import BadInput
from fyke_core.settings import load_settings
from tests.services import free_port

WRONG = "a-wrong-credential"
WITHOUT_S3FS = "import sys; sys.modules['s3fs'] = None; from fyke.cli import main; main()"


def complaint(data, python=("-m", "fyke"), **variables):
    arguments = [sys.executable, *python, "models", "--data", data, "--redis", "redis://127.0.0.1"]
    done = subprocess.run(arguments, env=os.environ | variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    assert WRONG not in done.stderr and os.environ["AWS_SECRET_ACCESS_KEY"] not in done.stderr
    return done.stderr


def test_each_mistake_gets_one_line_without_secrets(bucket):
    assert "bucket does not exist" in complaint("s3://mistyped/fyke")
    assert "check the credentials" in complaint(bucket, AWS_SECRET_ACCESS_KEY=WRONG)
    assert "fyke[s3]" in complaint(bucket, python=("-c", WITHOUT_S3FS))
    assert "Could not connect" in complaint(bucket, AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")
    assert "nonesuch" in complaint("nonesuch://bucket")


@pytest.mark.parametrize(
    ("data", "redis", "reason"),
    [
        ("s3://bucket/fyke", None, "give --redis"),
        (f"s3://key:{WRONG}@bucket/fyke", "redis://127.0.0.1", "can't hold a password"),
        (f"s3://key:{WRONG}/+@bucket/fyke", None, "can't hold a password"),
        (f"s3://bucket/fyke?secret={WRONG}", "redis://127.0.0.1", "can't hold a password"),
        ("s3://", "redis://127.0.0.1", "must name a bucket"),
        ("file:///tmp/fyke", None, "plain path"),
    ],
)
def test_a_bad_url_is_refused_before_it_is_used(data, redis, reason):
    with pytest.raises(BadInput, match=reason) as refusal:
        load_settings(data=data, redis=redis)
    assert WRONG not in str(refusal.value)
