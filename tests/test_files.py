import pytest

from agentd.files import append_line, path_inside, replacing


@pytest.mark.parametrize("sole_writer", [False, True])
def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path, sole_writer):
    (folder := tmp_path / "folder").mkdir()
    (folder / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(folder / "a", sole_writer=sole_writer) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a": "old"}


def test_a_link_is_replaced_and_its_target_is_left_alone(tmp_path):
    (tmp_path / "target").write_text("old")
    (tmp_path / "link").symlink_to("target")
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert [(tmp_path / name).read_text() for name in ("target", "link")] == ["old", "new"]


def test_a_line_is_not_joined_to_one_that_a_crash_tore(tmp_path):
    (tmp_path / "journal").write_text("tor")
    append_line(tmp_path / "journal", "whole")
    assert (tmp_path / "journal").read_text().splitlines() == ["tor", "whole"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a/new", "a/new"), ("in/new", "a/new"), (".", "."), ("../x", None), ("out/x", None), ("loop/../out", None)],
)
def test_a_path_is_inside_a_folder_only_if_its_links_lead_there(tmp_path, name, expected):
    root = tmp_path / "root"
    (root / "a").mkdir(parents=True)
    for link, target in (("in", "a"), ("out", ".."), ("loop", "loop"), ("../alias", "root")):
        (root / link).symlink_to(target)

    found = path_inside(tmp_path / "alias", root / name)

    assert (found and str(found)) == expected
