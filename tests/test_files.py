"""Drafts: a killed writer's are removed by the next, and a living writer's never."""

import subprocess
import sys

import pytest

from secjev.files import new_folder, replaced_file

WRITER = """
import sys
from pathlib import Path
from secjev import files
with getattr(files, sys.argv[1])(Path(sys.argv[2])) as draft:
    (draft / "part" if draft.is_dir() else draft).write_text("theirs")
    draft.with_name(".tmpA1b2C3").write_text("as safetensors keeps beside the file that it writes")
    print(flush=True)
    input()
"""


def writer(function, target):
    command = [sys.executable, "-c", WRITER, function, target]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


@pytest.mark.parametrize(("function", "suffix"), [("new_folder", ""), ("replaced_file", ".resume.safetensors")])
def test_what_a_killed_writer_left_is_removed(tmp_path, function, suffix):
    out, own = tmp_path / "model[1]", tmp_path / ".model[1].mine.draft"
    own.mkdir()
    with writer(function, f"{out}{suffix}") as process:
        process.kill()
    assert len(list(tmp_path.iterdir())) == 2
    with new_folder(out):
        pass
    assert set(tmp_path.iterdir()) == {out, own}


def test_writers_of_one_file_leave_each_other_alone(tmp_path):
    out = tmp_path / "out"
    with writer("replaced_file", out) as process:
        with replaced_file(out) as outer:
            outer.write_text("outer")
            with replaced_file(out) as inner:
                inner.write_text("inner")
        assert out.read_text() == "outer"
        process.communicate(b"\n")
    assert (process.returncode, out.read_text(), list(tmp_path.iterdir())) == (0, "theirs", [out])
